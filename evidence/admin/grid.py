"""The Evidence page, which stands in for a list of result rows."""

from typing import Any

from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern, reverse
from django.utils.http import url_has_allowed_host_and_scheme

from evidence.admin.base import MAY_ADOPT, ProbePage, target_cards
from evidence.models import ProbeKind, ProbeResult, ProbeRun
from evidence.probes import adoption, reports
from evidence.probes.runs import mark_dead_runs
from providers.pages import ReadOnlyPage

MAY_SEE = "evidence.view_proberesult"


@admin.register(ProbeResult)
class EvidencePage(ProbePage, ReadOnlyPage):
    def get_urls(self) -> list[URLPattern]:
        return [
            self.view_url("GET", "report.<str:suffix>", self.report_view, MAY_SEE),
            self.button_url(self.adopt_view, MAY_SEE, MAY_ADOPT),
            self.button_url(self.withdraw_view, MAY_SEE, MAY_ADOPT),
            *super().get_urls(),
        ]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        mark_dead_runs()
        kind = request.GET.get("kind", "")
        if kind not in ProbeKind.values:
            kind = ProbeResult.objects.values_list("kind", flat=True).last() or ProbeKind.CAPABILITIES
        under_way = ProbeRun.objects.filter(status=ProbeRun.Status.RUNNING, kind=kind)
        shown = {"kinds": ProbeKind.choices, "under_way": under_way, **target_cards(request, kind)}
        return self.render(request, "evidence/evidence.html", title="Probe evidence", **shown)

    def report_view(self, request: HttpRequest, suffix: str) -> HttpResponse:
        rows = ProbeResult.objects.order_by("run_id", "id")
        if (kind := request.GET.get("kind")) in ProbeKind.values:
            rows = rows.filter(kind=kind)
        return reports.download(rows.iterator(), "probe-evidence", suffix)

    def adopt_view(self, request: HttpRequest, row: ProbeResult) -> HttpResponse:
        try:
            self.report_change(request, *adoption.adopt(row))
        except adoption.CannotAdopt as refusal:
            self.message_user(request, str(refusal), messages.ERROR)
        return _back(request, row)

    def withdraw_view(self, request: HttpRequest, row: ProbeResult) -> HttpResponse:
        profile, done = adoption.withdraw_at(row)
        if profile and done:
            self.report_change(request, profile, done)
        return _back(request, row)


def _back(request: HttpRequest, row: ProbeResult) -> HttpResponse:
    """Redirects to the page on which the button was pressed, with its search and page number."""
    referer = request.headers.get("referer", "")
    if url_has_allowed_host_and_scheme(referer, {request.get_host()}):
        return redirect(referer)
    return redirect(f"{reverse('admin:evidence_proberesult_changelist')}?kind={row.kind}")
