"""The evidence grid, which stands in for a list of result rows."""

from typing import Any

from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern

from evidence.admin.base import ProbePage
from evidence.models import ProbeResult
from evidence.probes import adoption, reports
from evidence.probes.findings import findings
from evidence.probes.readings import evidence_in
from evidence.probes.scenarios import SCENARIOS
from providers.models import ModelProfile
from providers.pages import ReadOnlyPage

MAY_SEE, MAY_ADOPT = "evidence.view_proberesult", "providers.change_modelprofile"


@admin.register(ProbeResult)
class EvidencePage(ProbePage, ReadOnlyPage):
    def get_urls(self) -> list[URLPattern]:
        return [
            self.view_url("GET", "report.<str:suffix>", self.report_view, MAY_SEE),
            # A target's evidence in one run is known by any of its rows.
            self.button_url(self.adopt_view, MAY_SEE, MAY_ADOPT),
            self.button_url(self.withdraw_view, MAY_SEE, MAY_ADOPT),
            *super().get_urls(),
        ]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        return self.render(
            request, "evidence/evidence.html", title="Probe evidence", findings=findings(), scenarios=SCENARIOS
        )

    def report_view(self, request: HttpRequest, suffix: str) -> HttpResponse:
        return reports.download(ProbeResult.objects.iterator(), "probe-evidence", suffix)

    @transaction.atomic
    def adopt_view(self, request: HttpRequest, row: ProbeResult) -> HttpResponse:
        rows = row.run.results.filter(provider=row.provider, connection=row.connection, model=row.model)
        try:
            profile = adoption.adopt(next(evidence_in(rows)))
        except adoption.CannotAdopt as refusal:
            self.message_user(request, str(refusal), messages.ERROR)
        else:
            state = "on" if profile.adopted_merge else "off"
            self.report_change(request, profile, f"Adopted probe run {row.run_id}: merging is {state} for {profile}.")
        return redirect("admin:evidence_proberesult_changelist")

    @transaction.atomic
    def withdraw_view(self, request: HttpRequest, row: ProbeResult) -> HttpResponse:
        adopted = ModelProfile.objects.filter(connection__name=row.connection, name=row.model).exclude(adopted_run=None)
        if profile := adopted.first():
            self.report_change(request, profile, adoption.withdraw(profile))
        return redirect("admin:evidence_proberesult_changelist")
