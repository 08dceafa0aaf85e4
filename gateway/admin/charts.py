"""The dashboard's figures and charts, from at most a month of hourly totals."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Sum
from django.utils import timezone

from evidence.models import DailyUsage, HourlyTraffic
from gateway.templatetags.figures import compact, milliseconds, usd


@dataclass(frozen=True)
class Period:
    title: str
    hours_per_bar: int
    bars: int
    label: str

    def starts(self) -> list[datetime]:
        now = timezone.now()
        last = now.replace(hour=now.hour - now.hour % self.hours_per_bar, minute=0, second=0, microsecond=0)
        return [last - timedelta(hours=self.hours_per_bar * back) for back in reversed(range(self.bars))]


PERIODS = {
    "day": Period("Day", 1, 24, "%H:00"),
    "week": Period("Week", 6, 28, "%a %H:00"),
    "month": Period("Month", 24, 30, "%b %d"),
}


@dataclass(frozen=True)
class Chart:
    title: str
    figure: str
    note: str
    unit: str  # count, ms or usd
    series: dict[str, list[Any]]
    color: str = "primary"


def charts(period: Period) -> tuple[list[str], list[Chart]]:
    starts = period.starts()
    bars: list[Counter[str]] = [Counter() for _ in starts]
    for row in HourlyTraffic.objects.filter(hour__gte=starts[0]).values():
        index = (row.pop("hour") - starts[0]) // timedelta(hours=period.hours_per_bar)  # type: ignore[misc]
        bars[min(index, len(bars) - 1)].update(row)  # another node's clock may be ahead
    total = sum(bars, Counter())

    def column(name: str) -> list[int]:
        return [bar[name] for bar in bars]

    def share(name: str, color: str) -> Chart:
        note = f"{total[name] / total['requests']:.1%} of requests" if total["requests"] else ""
        return Chart(name.capitalize(), compact(total[name]), note, "count", {name: column(name)}, color)

    tokens = {"input": column("input_tokens"), "output": column("output_tokens")}
    tokens_note = f"{compact(total['input_tokens'])} in, {compact(total['output_tokens'])} out"
    measured = "mean" if total["first_tokens"] else ""
    waits = {"mean": [_mean_wait(bar) for bar in bars]}
    unpriced = f"{compact(total['unpriced'])} with no known price" if total["unpriced"] else ""
    return [start.strftime(period.label) for start in starts], [
        Chart("Requests", compact(total["requests"]), "", "count", {"requests": column("requests")}),
        share("errors", "bad"),
        share("fallbacks", "warn"),
        Chart("Time to first token", milliseconds(_mean_wait(total)), measured, "ms", waits),
        Chart("Tokens", compact(total["input_tokens"] + total["output_tokens"]), tokens_note, "count", tokens),
        Chart("Spend", usd(total["cost_usd"], total["unpriced"]), unpriced, "usd", {"spend": column("cost_usd")}),
    ]


def _mean_wait(totals: Counter[str]) -> float | None:
    return totals["first_token_ms"] / totals["first_tokens"] if totals["first_tokens"] else None


def leaders(period: Period, by: str) -> list[Any]:
    """The five keys or targets that cost most, over the UTC days that the period touches."""
    rows = DailyUsage.objects.filter(day__gte=period.starts()[0].date()).exclude(**{by: ""}).values_list(by)
    totals = rows.annotate(count=Sum("requests"), cost=Sum("cost_usd"), unknown=Sum("unpriced"))
    return list(totals.order_by("-cost", "-count")[:5])
