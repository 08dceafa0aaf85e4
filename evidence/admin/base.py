"""What the probe's pages share."""

from collections.abc import Iterable

from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from evidence.models import ProbeRun
from evidence.probes.runs import queue_run
from providers.pages import Page, may

MAY_RUN = "evidence.add_proberun"


class ProbePage(Page):
    list_before_template = "evidence/intro.html"

    class Media:
        css = {"all": ["evidence/probes.css"]}

    @property
    def opted_in(self) -> bool:
        return bool(settings.RUN_LIVE_PROBES)

    def start_run(self, request: HttpRequest, targets: str | Iterable[str], schedule: str = "") -> HttpResponse:
        run = queue_run(targets, request.user.get_username(), schedule)
        self.log_addition(request, run, "Asked for it.")
        if may(request, "evidence.view_proberun"):
            return redirect("admin:evidence_proberun_change", run.pk)
        level = messages.SUCCESS if run.status == ProbeRun.Status.QUEUED else messages.WARNING
        self.message_user(request, f"{run}: {run.get_status_display().lower()}. {run.message}", level)
        return redirect("admin:index")
