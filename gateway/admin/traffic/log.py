"""The request log. It may hold millions of rows, so nothing here counts them or sorts them by another column."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.utils.html import format_html

from evidence.models import RequestLog
from gateway.admin.traffic import filters
from gateway.admin.traffic.export import ExportablePage
from gateway.admin.traffic.timeline import timeline
from gateway.templatetags.figures import compact, milliseconds, moment, usd
from providers.pages import badge, two_lines


@admin.register(RequestLog)
class RequestLogPage(ExportablePage):
    intro = "Every request, with each attempt that it took. Prompts and replies are never stored."
    when_empty = "No requests yet"
    list_display = ["started", "client", "route", "outcome", "took", "spend"]
    list_filter = [
        filters.OutcomeFilter,
        filters.ErrorFilter,
        filters.KeyFilter,
        filters.ModelFilter,
        filters.TargetFilter,
        filters.EndpointFilter,
        filters.SinceFilter,
        filters.BeforeFilter,
    ]
    search_fields = ["request_id__exact"]
    search_help_text = "The id of a request or of its reply"
    sortable_by = ()

    def get_search_results(self, request: HttpRequest, rows: QuerySet[Any], term: str) -> tuple[QuerySet[Any], bool]:
        if term := term.strip():
            rows = rows.filter(RequestLog.with_id(term, "request_id", "reply_id", "client_request_id"))
        return rows, False

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], **_: Any) -> HttpResponse:
        row = context["original"]
        context |= {"opts": self.opts, "row": row, "steps": timeline(row.attempts, row.duration_ms)}
        return TemplateResponse(request, "turnout/request.html", context | {"outcome": self.outcome(row)})

    @admin.display(description="Started (UTC)")
    def started(self, row: RequestLog) -> str:
        return format_html('<span class="t-link t-nowrap">{}</span>', moment(row.started_at))

    @admin.display(description="Key / endpoint")
    def client(self, row: RequestLog) -> str:
        return two_lines(row.key, row.endpoint)

    @admin.display(description="Asked for / answered by")
    def route(self, row: RequestLog) -> str:
        return two_lines(row.model, row.target)

    def outcome(self, row: RequestLog) -> str:
        if row.error:
            return badge(f"{row.status} {row.error}", "bad", row.message)
        if row.verdict == "valid_empty":
            return badge("Valid empty turn", "good")
        if len(row.attempts) > 1:
            return badge(f"{'Fell back' if row.fell_back else 'Retried'}, {len(row.attempts)} attempts", "warn")
        if row.fell_back:
            return badge("Fell back", "warn")
        return badge("Shared answer" if row.deduplicated else "Answered", "good")

    def took(self, row: RequestLog) -> str:
        return format_html('<span class="t-nowrap">{}</span>', milliseconds(row.duration_ms))

    @admin.display(description="Cost / tokens")
    def spend(self, row: RequestLog) -> str:
        read = sum(filter(None, (row.input_tokens, row.cache_read_tokens, row.cache_write_tokens)))
        written = sum(filter(None, (row.output_tokens, row.reasoning_tokens)))
        tokens = f"{'~' if row.estimated else ''}{compact(read)} in, {compact(written)} out"
        return two_lines(usd(row.cost_usd), tokens if read or written else "")
