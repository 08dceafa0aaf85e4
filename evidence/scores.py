"""Each target's figures for a period, and whether one target is worse than another. It never reads the log."""

import math
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import accumulate
from typing import NamedTuple

from django.db.models import Sum
from django.utils import timezone

from evidence.log.measures import BAD_CALL, FAILED, FIRST_TOKEN, Measures, milliseconds_of, no_measures
from evidence.models import TargetMeasure
from providers.wire.errors import Category

FEWEST_TO_COMPARE = 20
_STANDARD_ERRORS = 2.5  # a difference within this many may well be chance
_SMALLEST_DIFFERENCE = 0.005  # with enough traffic any difference is sure, and not every one matters
_SLOWER_BY, _NOTICEABLE_MS = 1.5, 100


class Period(NamedTuple):
    title: str
    hours: int  # of each row
    rows: int  # the last of which is not over yet

    def start(self) -> datetime:
        hour = timezone.now().replace(minute=0, second=0, microsecond=0)
        return hour - timedelta(hours=hour.hour % self.hours + self.hours * (self.rows - 1))


PERIODS = {
    "hour": Period("Last hour", 1, 2),
    "day": Period("24 hours", 1, 24),
    "week": Period("7 days", 24, 7),
    "month": Period("30 days", 24, 30),
}


@dataclass(frozen=True)
class Score:
    """Rates are from 0 to 1. A figure is null when nothing has been measured."""

    attempts: int
    good: int
    success_rate: float | None
    failures: dict[str, int]
    empty_replies: int
    broken_schemas: int
    replies_with_calls: int
    bad_calls: dict[str, int]
    bad_call_rate: float | None
    first_token_p50_ms: int | None
    first_token_p95_ms: int | None
    tokens_per_second: float | None
    cache_hit_rate: float | None
    cost_usd: float
    cost_per_good_answer_usd: float | None
    unpriced: int

    @classmethod
    def of(cls, measures: Measures) -> "Score":
        def counts(prefix: str) -> dict[str, int]:
            found = [(name, int(count)) for name, count in measures.items() if name.startswith(prefix)]
            return {name.removeprefix(prefix): count for name, count in sorted(found, key=lambda pair: -pair[1])}

        sums, failures, bad_calls = no_measures() | measures, counts(FAILED), counts(BAD_CALL)
        buckets = sorted((int(bucket), count) for bucket, count in counts(FIRST_TOKEN).items())
        return cls(
            attempts=int(sums["attempts"]),
            good=int(sums["good"]),
            success_rate=_ratio(sums["good"], sums["attempts"]),
            failures=failures,
            empty_replies=failures.get(Category.EMPTY, 0),
            broken_schemas=failures.get(Category.STRUCTURED_OUTPUT, 0),
            replies_with_calls=int(sums["with_calls"]),
            bad_calls=bad_calls,
            bad_call_rate=_ratio(sum(bad_calls.values()), sums["with_calls"]),
            first_token_p50_ms=_percentile(buckets, 0.5),
            first_token_p95_ms=_percentile(buckets, 0.95),
            tokens_per_second=_ratio(1000 * sums["timed_tokens"], sums["timed_ms"]),
            cache_hit_rate=_ratio(sums["cache_read_tokens"], sums["input_tokens"]),
            cost_usd=sums["cost_usd"],
            cost_per_good_answer_usd=None if sums["unpriced"] else _ratio(sums["cost_usd"], sums["good"]),
            unpriced=int(sums["unpriced"]),
        )

    def worse_than(self, other: "Score") -> list[str] | None:
        """The figures in which it is clearly worse. None if either target has had too few attempts to tell."""
        if min(self.attempts, other.attempts) < FEWEST_TO_COMPARE:
            return None
        both = (self, other)
        found = {
            "success": _is_higher(*[(each.attempts - each.good, each.attempts) for each in both]),
            "bad_calls": _is_higher(*[(sum(each.bad_calls.values()), each.replies_with_calls) for each in both]),
            "first_token": _is_slower(self.first_token_p50_ms, other.first_token_p50_ms),
            "speed": 0 < (self.tokens_per_second or 0) * _SLOWER_BY < (other.tokens_per_second or 0),
        }
        return [name for name, is_worse in found.items() if is_worse]


def scores(period: Period) -> dict[str, Score]:
    """The score of each target that was called in the period."""
    rows = TargetMeasure.objects.filter(hours=period.hours, start__gte=period.start())
    measures: defaultdict[str, Measures] = defaultdict(dict)
    for target, name, total in rows.values_list("target", "name").annotate(Sum("value")):
        measures[target][name] = total
    return {target: Score.of(each) for target, each in measures.items()}


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def _percentile(buckets: list[tuple[int, int]], share: float) -> int | None:
    reached = list(accumulate(count for _, count in buckets))
    enough = (bucket for (bucket, _), count in zip(buckets, reached, strict=True) if count >= share * reached[-1])
    return next(map(milliseconds_of, enough), None)


def _is_higher(ours: tuple[int, int], theirs: tuple[int, int]) -> bool:
    """Whether one rate is above another by more than chance explains. Each is a count, and what it is out of."""
    (count, of), (their_count, their_of) = ours, theirs
    if not (of and their_of):
        return False
    pooled = (count + their_count) / (of + their_of)
    error = math.sqrt(pooled * (1 - pooled) * (1 / of + 1 / their_of))
    correction = (1 / of + 1 / their_of) / 2  # Yates's, without which small counts look surer than they are
    return count / of - their_count / their_of > max(_STANDARD_ERRORS * error + correction, _SMALLEST_DIFFERENCE)


def _is_slower(ours: int | None, theirs: int | None) -> bool:
    return ours is not None and theirs is not None and ours > max(theirs * _SLOWER_BY, theirs + _NOTICEABLE_MS)
