"""The evidence grid, which stands in for a list of result rows."""

from typing import Any

from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import URLPattern

from evidence.admin.base import MAY_ADOPT, MAY_SEE, ReadOnlyAdmin, report_file
from evidence.models import ProbeResult
from evidence.probes import adoption
from evidence.probes.findings import findings
from evidence.probes.readings import evidence_in
from evidence.probes.scenarios import SCENARIOS
from providers.models import ModelProfile


@admin.register(ProbeResult)
class EvidenceAdmin(ReadOnlyAdmin):
    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("report.<str:suffix>", self.report, "GET", MAY_SEE),
            # A target's evidence in one run is known by any of its rows.
            self.route("<int:pk>/adopt/", self.adopt, "POST", MAY_SEE, MAY_ADOPT),
            self.route("<int:pk>/withdraw/", self.withdraw, "POST", MAY_SEE, MAY_ADOPT),
            *super().get_urls(),
        ]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        return self.page(
            request, "evidence/evidence.html", title="Probe evidence", findings=findings(), scenarios=SCENARIOS
        )

    def report(self, request: HttpRequest, suffix: str) -> HttpResponse:
        return report_file(ProbeResult.objects.all(), "probe-evidence", suffix)

    @transaction.atomic
    def adopt(self, request: HttpRequest, pk: int) -> HttpResponse:
        row = get_object_or_404(ProbeResult, pk=pk)
        rows = row.run.results.filter(provider=row.provider, connection=row.connection, model=row.model)
        try:
            profile = adoption.adopt(next(evidence_in(rows)))
        except adoption.CannotAdopt as refusal:
            self.message_user(request, str(refusal), messages.ERROR)
        else:
            state = "on" if profile.adopted_merge else "off"
            self._record(request, profile, f"Adopted probe run {row.run_id}: merging is {state} for {profile}.")
        return redirect("admin:evidence_proberesult_changelist")

    @transaction.atomic
    def withdraw(self, request: HttpRequest, pk: int) -> HttpResponse:
        row = get_object_or_404(ProbeResult, pk=pk)
        adopted = ModelProfile.objects.filter(connection__name=row.connection, name=row.model).exclude(adopted_run=None)
        if profile := adopted.first():
            what = f"Withdrew the override that {profile} had from probe run {profile.adopted_run}."
            adoption.withdraw(profile)
            self._record(request, profile, what)
        return redirect("admin:evidence_proberesult_changelist")

    def _record(self, request: HttpRequest, profile: ModelProfile, what: str) -> None:
        self.log_change(request, profile, what)
        self.message_user(request, what, messages.SUCCESS)
