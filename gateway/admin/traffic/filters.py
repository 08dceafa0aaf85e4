"""Filters for the log and the usage totals. None of them reads a whole table to find its choices."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from django.contrib.admin.options import IncorrectLookupParameters
from django.db.models import Q, QuerySet
from django.http import HttpRequest
from django.utils import timezone
from unfold.contrib.filters.admin import DropdownFilter, TextFilter

from combos.names import is_pattern
from evidence.models import DailyUsage
from providers.wire.endpoints.table import ENDPOINTS
from providers.wire.errors import Category
from providers.wire.protocols import CLIENT_PROTOCOLS

_RECENT_TOTALS = 5000


class _NameFilter(DropdownFilter):  # type: ignore[misc]
    """A filter that offers the names in the latest daily totals. Any other name works in the URL."""

    def lookups(self, request: HttpRequest, model_admin: object) -> list[tuple[str, str]]:
        recent = DailyUsage.objects.order_by("-id").values_list(self.parameter_name, flat=True)[:_RECENT_TOTALS]
        return [(name, name) for name in sorted({*recent, self.value() or ""} - {""})]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        if "\0" in (self.value() or ""):  # PostgreSQL cannot even be asked about one
            raise IncorrectLookupParameters
        if is_pattern(self.value() or "") and queryset.model is not DailyUsage:  # a total for many names
            return queryset.filter(**{f"{self.parameter_name}__startswith": self.value()[:-1]})
        return queryset.filter(**{self.parameter_name: self.value()}) if self.value() else queryset

    def has_output(self) -> bool:
        return True  # Django would take the parameter of a filter with no choices for a field lookup


class KeyFilter(_NameFilter):
    title = parameter_name = "key"


class ModelFilter(_NameFilter):
    title, parameter_name = "model asked for", "model"


class TargetFilter(_NameFilter):
    title, parameter_name = "target that answered", "target"


class _ConditionFilter(DropdownFilter):  # type: ignore[misc]
    def conditions(self) -> dict[str, tuple[str, Q]]:
        raise NotImplementedError

    def lookups(self, request: HttpRequest, model_admin: object) -> list[tuple[str, str]]:
        return [(value, label) for value, (label, _) in self.conditions().items()]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        if (value := self.value()) and value not in self.conditions():
            raise IncorrectLookupParameters
        return queryset.filter(self.conditions()[value][1]) if value else queryset


class OutcomeFilter(_ConditionFilter):
    title = parameter_name = "outcome"

    def conditions(self) -> dict[str, tuple[str, Q]]:
        return {
            "ok": ("Answered", Q(error="")),
            "error": ("Any error", Q(error__gt="")),
            "fallback": ("Fell back", Q(fell_back=True)),
            "valid_empty": ("Valid empty turn", Q(verdict="valid_empty")),
            "guarded_empty": ("Guarded empty reply", Q(verdict="guarded_empty")),
            "invalid_output": ("Invalid structured output", Q(verdict="invalid_output")),
        }


class ErrorFilter(_ConditionFilter):
    title = parameter_name = "error"

    def conditions(self) -> dict[str, tuple[str, Q]]:
        return {name: (name, Q(error=name)) for name in sorted(category.value for category in Category)}


class EndpointFilter(_ConditionFilter):
    title = parameter_name = "endpoint"

    def conditions(self) -> dict[str, tuple[str, Q]]:
        names = [*(each.name for each in CLIENT_PROTOCOLS), *(row.name for row in ENDPOINTS), "count_tokens", "compact"]
        return {name: (name, Q(endpoint=name)) for name in names}


class DaysFilter(_ConditionFilter):
    title = parameter_name = "period"
    all_option = None

    def value(self) -> str:
        return super().value() or "30"

    def conditions(self) -> dict[str, tuple[str, Q]]:
        today = timezone.now().date()
        first = today.replace(day=1)
        return {
            "today": ("Today", Q(day=today)),
            "7": ("Last 7 days", Q(day__gt=today - timedelta(7))),
            "30": ("Last 30 days", Q(day__gt=today - timedelta(30))),
            "month": ("This month", Q(day__gte=first)),
            "last_month": ("Last month", Q(day__gte=(first - timedelta(1)).replace(day=1), day__lt=first)),
            "all": ("All time", Q()),
        }


class _MomentFilter(TextFilter):  # type: ignore[misc]
    lookup: str

    def choices(self, changelist: object) -> Iterator[dict[str, Any]]:
        for choice in super().choices(changelist):
            field = choice["form"].fields[self.parameter_name]
            field.label, field.widget.input_type = self.title, "datetime-local"
            yield choice

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        if not self.value():
            return queryset
        try:
            when = datetime.fromisoformat(self.value())
            return queryset.filter(**{self.lookup: when.replace(tzinfo=when.tzinfo or UTC).astimezone(UTC)})
        except (ValueError, OverflowError):
            raise IncorrectLookupParameters from None


class SinceFilter(_MomentFilter):
    title, parameter_name, lookup = "From (UTC)", "since", "started_at__gte"


class BeforeFilter(_MomentFilter):
    title, parameter_name, lookup = "Before (UTC)", "before", "started_at__lt"
