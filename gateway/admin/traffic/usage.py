"""Daily usage totals, which outlive the log."""

from typing import Any

from django.contrib import admin
from django.db.models import Sum
from django.http import HttpRequest, HttpResponse

from evidence.models import DailyUsage
from gateway.admin.traffic import filters
from gateway.admin.traffic.export import ExportablePage
from gateway.templatetags.figures import compact, usd
from providers.pages import two_lines

_SUMMED = ("requests", "errors", "input_tokens", "output_tokens", "cost_usd", "unpriced")


@admin.register(DailyUsage)
class DailyUsagePage(ExportablePage):
    intro = "Totals for each UTC day, key, model and target. They are kept when the log is pruned."
    when_empty = "No usage in the last 30 days"
    list_before_template = "turnout/usage_totals.html"
    list_display = ["date", "key", "route", "requests", "errors", "fallbacks", "tokens", "cost"]
    list_display_links = None
    list_filter = [filters.DaysFilter, filters.KeyFilter, filters.ModelFilter, filters.TargetFilter]

    def changelist_view(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> HttpResponse:
        response: HttpResponse = super().changelist_view(request, extra_context)
        context = getattr(response, "context_data", {})  # a redirect has none
        if changelist := context.get("cl"):
            days = changelist.filter_specs[0]
            context["period"] = dict(days.lookup_choices)[days.value()]
            context["totals"] = changelist.queryset.aggregate(**{f"all_{name}": Sum(name) for name in _SUMMED})
        return response

    @admin.display(description="Day", ordering="day")
    def date(self, row: DailyUsage) -> str:
        return row.day.isoformat()

    @admin.display(description="Asked for / answered by", ordering="model")
    def route(self, row: DailyUsage) -> str:
        return two_lines(row.model, row.target)

    @admin.display(description="Tokens in / out", ordering="input_tokens")
    def tokens(self, row: DailyUsage) -> str:
        return f"{compact(row.input_tokens)} / {compact(row.output_tokens)}"

    @admin.display(ordering="cost_usd")
    def cost(self, row: DailyUsage) -> str:
        return usd(row.cost_usd, row.unpriced)
