"""What the probe's pages share."""

from collections.abc import Callable, Iterable
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_http_methods
from unfold.admin import ModelAdmin

from evidence.models import ProbeResult, ProbeRun
from evidence.probes import reports
from evidence.probes.runs import queue_run

MAY_RUN, MAY_ADOPT, MAY_SEE = "evidence.add_proberun", "providers.change_modelprofile", "evidence.view_proberesult"

_FORMATS = {"jsonl": (reports.json_lines, "application/jsonl"), "md": (reports.markdown, "text/markdown")}


class ProbeAdmin(ModelAdmin):  # type: ignore[misc]
    class Media:
        css = {"all": ["evidence/probes.css"]}

    @property
    def opted_in(self) -> bool:
        return bool(settings.RUN_LIVE_PROBES)

    def route(self, pattern: str, view: Callable[..., HttpResponse], method: str, *permissions: str) -> URLPattern:
        """A page of this model's, named after its view."""

        @require_http_methods([method])
        def guarded(request: HttpRequest, **arguments: Any) -> HttpResponse:
            if not request.user.has_perms(permissions):
                raise PermissionDenied
            return view(request, **arguments)

        name = f"evidence_{self.opts.model_name}_{view.__name__}"
        staff_only: Callable[..., HttpResponse] = self.admin_site.admin_view(guarded)
        return path(pattern, staff_only, name=name)

    def page(self, request: HttpRequest, template: str, **context: Any) -> TemplateResponse:
        shared = {
            "opts": self.opts,
            "model_admin": self,
            "may_run": request.user.has_perm(MAY_RUN),
            "may_adopt": request.user.has_perm(MAY_ADOPT),
        }
        return TemplateResponse(request, template, self.admin_site.each_context(request) | shared | context)

    def start_run(self, request: HttpRequest, targets: str | Iterable[str], schedule: str = "") -> HttpResponse:
        run = queue_run(targets, request.user.get_username(), schedule)
        self.log_addition(request, run, "Asked for it.")
        if request.user.has_perm("evidence.view_proberun"):
            return redirect("admin:evidence_proberun_change", run.pk)
        level = messages.SUCCESS if run.status == ProbeRun.Status.QUEUED else messages.WARNING
        self.message_user(request, f"{run}: {run.get_status_display().lower()}. {run.message}", level)
        return redirect("admin:index")


class ReadOnlyAdmin(ProbeAdmin):
    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: object = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: object = None) -> bool:
        return False


def report_file(results: QuerySet[ProbeResult], stem: str, suffix: str) -> HttpResponse:
    if suffix not in _FORMATS:
        raise Http404
    render, media_type = _FORMATS[suffix]
    headers = {"content-disposition": content_disposition_header(True, f"{stem}.{suffix}")}
    return HttpResponse(render(results.iterator()), content_type=f"{media_type}; charset=utf-8", headers=headers)
