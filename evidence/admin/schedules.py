from django import forms
from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, reverse
from django.utils import timezone
from django.utils.html import format_html
from unfold.widgets import UnfoldAdminTextareaWidget

from evidence.admin.base import MAY_RUN, ProbePage
from evidence.admin.runs import status_label
from evidence.models import ProbeRun, ProbeSchedule
from evidence.probes.cron import next_due
from evidence.probes.target_list import Refused
from evidence.probes.targets import resolve
from providers.pages import NameLines, row_button


class ScheduleForm(forms.ModelForm[ProbeSchedule]):
    targets = NameLines(
        widget=UnfoldAdminTextareaWidget({"rows": 4, "placeholder": "llamacpp/my-model"}),
        help_text="One provider/model or connection/model per line. Each costs 8 short requests per run.",
    )

    class Meta:
        model = ProbeSchedule
        fields = ["name", "targets", "cron", "enabled"]


@admin.register(ProbeSchedule)
class SchedulePage(ProbePage):
    intro = "A schedule repeats the merge probe, so that you notice when a provider or a chat template changes."
    form = ScheduleForm
    list_display = ["name", "target_list", "cron", "next_run", "last_run"]
    viewer_fields = ["name", "target_list", "cron", "enabled"]
    change_form_outer_before_template = "evidence/opt_in.html"

    def get_list_display(self, request: HttpRequest) -> list[str]:
        return [*self.list_display, "run_button"] if request.user.has_perm(MAY_RUN) else self.list_display

    def get_urls(self) -> list[URLPattern]:
        return [self.button_url(self.run_view, MAY_RUN), *super().get_urls()]

    def run_view(self, request: HttpRequest, schedule: ProbeSchedule) -> HttpResponse:
        return self.start_run(request, schedule.targets, schedule.name)

    @admin.display(description="targets")
    def target_list(self, schedule: ProbeSchedule) -> str:
        names = ", ".join(schedule.targets)
        try:
            resolve(schedule.targets)
        except Refused as refusal:
            return format_html('<div>{}<p class="t-bad">A run would be refused. {}</p></div>', names, refusal)
        return names

    def next_run(self, schedule: ProbeSchedule) -> str:
        return f"{next_due(schedule.cron, timezone.now()):%Y-%m-%d %H:%M} UTC" if schedule.enabled else "Disabled"

    def last_run(self, schedule: ProbeSchedule) -> str:
        run = ProbeRun.objects.filter(schedule=schedule.name).first()
        if run is None:
            return "None yet"
        url = reverse("admin:evidence_proberun_change", args=[run.pk])
        return format_html('<a class="t-link" href="{}">{}</a>&nbsp;{}', url, run, status_label(run))

    @admin.display(description="")
    def run_button(self, schedule: ProbeSchedule) -> str:
        return row_button("Run now", reverse("admin:evidence_probeschedule_run", args=[schedule.pk]))
