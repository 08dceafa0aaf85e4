from typing import Any

from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import URLPattern
from django.utils.html import format_html

from evidence.admin.base import MAY_RUN, ProbePage
from evidence.models import ProbeRun
from evidence.probes.findings import findings
from evidence.probes.reports import download, short_commit
from evidence.probes.runs import mark_dead_runs
from evidence.probes.scenarios import SCENARIOS
from providers.pages import ReadOnlyPage, clipped


@admin.display(description="status", ordering="status")
def status_label(run: ProbeRun) -> str:
    return format_html('<span class="t-badge probe-{}">{}</span>', run.status, run.get_status_display())


@admin.register(ProbeRun)
class RunPage(ProbePage, ReadOnlyPage):
    intro = "Each time that the merge probe was asked for: on the Evidence page, by a schedule or by the command."
    list_display = ["__str__", status_label, "asked", "target_list", "schedule", "started_by", "code"]
    list_filter = ["status", "schedule"]

    def get_urls(self) -> list[URLPattern]:
        return [
            self.view_url("POST", "start/", self.start_view, MAY_RUN),
            self.view_url("GET", "<int:pk>/report.<str:suffix>", self.report_view, "evidence.view_proberun"),
            *super().get_urls(),
        ]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> Any:
        mark_dead_runs()
        return super().changelist_view(request, extra_context)

    def change_view(self, request: HttpRequest, object_id: str, *_: Any, **__: Any) -> HttpResponse:
        if request.method == "POST" or not self.has_view_permission(request):
            raise PermissionDenied
        mark_dead_runs()
        run = self.get_object(request, object_id)
        if run is None:
            raise Http404
        shown = {"status": status_label(run), "findings": findings(run), "scenarios": SCENARIOS}
        return self.render(request, "evidence/run.html", title=str(run), original=run, run=run, **shown)

    def start_view(self, request: HttpRequest) -> HttpResponse:
        return self.start_run(request, request.POST.get("targets", ""))

    def report_view(self, request: HttpRequest, pk: int, suffix: str) -> HttpResponse:
        return download(get_object_or_404(ProbeRun, pk=pk).results.all(), f"probe-run-{pk}", suffix)

    @admin.display(description="asked for (UTC)", ordering="created_at")
    def asked(self, run: ProbeRun) -> str:
        return f"{run.created_at:%Y-%m-%d %H:%M:%S}"

    @admin.display(description="targets")
    def target_list(self, run: ProbeRun) -> str:
        return clipped(", ".join(run.targets))

    @admin.display(description="commit")
    def code(self, run: ProbeRun) -> str:
        return short_commit(run.commit)
