"""The request log and the daily usage totals."""

from typing import Any

from django.core.exceptions import ValidationError as ModelError
from django.db.models import QuerySet, Sum
from django_filters import rest_framework as filters
from drf_spectacular.utils import extend_schema
from rest_framework import mixins
from rest_framework.decorators import action
from rest_framework.exceptions import NotFound, ValidationError
from rest_framework.pagination import CursorPagination
from rest_framework.request import Request
from rest_framework.response import Response

from evidence.models import DailyUsage, RequestLog
from gateway.api import serializers
from gateway.api.base import PageSize, Resource


class LogPages(PageSize, CursorPagination):
    """Pages by cursor, with no count, so the last page of millions costs what the first does."""

    ordering = "-started_at"

    def paginate_queryset(self, *args: Any, **kwargs: Any) -> list[Any] | None:
        try:
            return super().paginate_queryset(*args, **kwargs)
        except ModelError:  # a cursor whose position is no time
            raise NotFound(self.invalid_cursor_message) from None
        except OverflowError:
            raise ValidationError({"detail": "That time is out of range."}) from None


class LogFilter(filters.FilterSet):  # type: ignore[misc]
    since = filters.IsoDateTimeFilter("started_at", "gte")
    before = filters.IsoDateTimeFilter("started_at", "lt")
    failed = filters.BooleanFilter(method="with_error")
    reply_id = filters.CharFilter(method="with_id")
    client_request_id = filters.CharFilter(method="with_id")

    class Meta:
        model = RequestLog
        fields = ["request_id", "key", "model", "target", "endpoint", "status", "error", "verdict", "fell_back"]

    def with_id(self, rows: QuerySet[RequestLog], name: str, value: str) -> QuerySet[RequestLog]:
        return rows.filter(RequestLog.with_id(value, name))

    def with_error(self, rows: QuerySet[RequestLog], _: str, failed: bool) -> QuerySet[RequestLog]:
        return rows.filter(error__gt="") if failed else rows.filter(error="")


class Log(mixins.ListModelMixin, mixins.RetrieveModelMixin, Resource[RequestLog]):
    """Requests with their attempts, newest first. Prompts and replies are not stored."""

    queryset = RequestLog.objects.all()
    serializer_class = serializers.LoggedRequest
    filterset_class = LogFilter
    pagination_class = LogPages


class UsageFilter(filters.FilterSet):  # type: ignore[misc]
    since = filters.DateFilter("day", "gte")
    before = filters.DateFilter("day", "lt")

    class Meta:
        model = DailyUsage
        fields = ["day", "key", "model", "target"]


class Usage(mixins.ListModelMixin, Resource[DailyUsage]):
    """Totals for each UTC day, key, model and target. They outlive the log."""

    queryset = DailyUsage.objects.order_by("-day", "key", "model", "target")
    serializer_class = serializers.Usage
    filterset_class = UsageFilter

    @extend_schema(responses=serializers.UsageTotal, filters=True)
    @action(detail=False, pagination_class=None)
    def total(self, request: Request) -> Response:
        """The sum of the rows that match, such as one key's spend since the start of the month."""
        sums = {name: Sum(name, default=0) for name in serializers.UsageTotal.Meta.fields}
        return Response(self.filter_queryset(self.get_queryset()).aggregate(**sums))
