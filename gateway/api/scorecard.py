"""The scorecard, as its page shows it."""

from typing import Any

from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.exceptions import ValidationError
from rest_framework.request import Request
from rest_framework.response import Response

from evidence.models import DailyUsage
from evidence.scores import PERIODS
from gateway.api.base import Resource
from gateway.scorecard import Query, scorecard


def _rate(help_text: str) -> serializers.FloatField:
    return serializers.FloatField(allow_null=True, help_text=f"{help_text}, from 0 to 1.")


class Comparison(serializers.Serializer[Any]):
    against = serializers.CharField(help_text="The leading target of a combo that has both.")
    verdict = serializers.CharField(help_text="worse, no_worse or too_few_attempts.")
    worse_in = serializers.ListField(child=serializers.CharField(), help_text="success, bad_calls, first_token, speed.")


class Score(serializers.Serializer[Any]):
    target = serializers.CharField()
    comparison = Comparison(allow_null=True)
    attempts = serializers.IntegerField(help_text="Not counting those whose client left.")
    good = serializers.IntegerField(help_text="Attempts that were answered, with no bad tool call.")
    success_rate = _rate("Good attempts")
    failures = serializers.DictField(child=serializers.IntegerField(), help_text="Failed attempts by cause.")
    empty_replies = serializers.IntegerField()
    broken_schemas = serializers.IntegerField()
    replies_with_calls = serializers.IntegerField()
    bad_calls = serializers.DictField(child=serializers.IntegerField(), help_text="Replies with a bad call, by kind.")
    bad_call_rate = _rate("Replies with a bad call among those with calls")
    first_token_p50_ms = serializers.IntegerField(allow_null=True)
    first_token_p95_ms = serializers.IntegerField(allow_null=True)
    tokens_per_second = serializers.FloatField(allow_null=True)
    cache_hit_rate = _rate("Input tokens that were read from a cache")
    cost_usd = serializers.FloatField()
    cost_per_good_answer_usd = serializers.FloatField(allow_null=True)
    unpriced = serializers.IntegerField(help_text="Attempts whose cost is unknown.")
    probe_findings = serializers.DictField(child=serializers.CharField(), help_text="The outcome of each scenario.")
    probed_window = serializers.IntegerField(allow_null=True)
    learned_window = serializers.IntegerField(allow_null=True, help_text="What it was caught cutting prompts to.")
    learned_repairs = serializers.ListField(child=serializers.CharField())


class Scorecard(Resource[DailyUsage]):
    """Targets side by side, over all their traffic. With `combo`, that combo's targets in their order."""

    queryset = DailyUsage.objects.none()  # whoever may see usage may see this
    serializer_class = Score
    filter_backends = []
    pagination_class = None  # type: ignore[assignment]

    @extend_schema(
        parameters=[OpenApiParameter("period", enum=list(PERIODS), default="day"), OpenApiParameter("combo")]
    )
    def list(self, request: Request) -> Response:
        query = Query(request.query_params)
        if unknown := request.query_params.keys() - {*query.fields, "format"}:
            raise ValidationError({name: ["Unknown filter. The valid ones are: period, combo."] for name in unknown})
        if not query.is_valid():
            raise ValidationError(dict(query.errors))
        return Response(Score(scorecard(request, **query.cleaned_data), many=True).data)
