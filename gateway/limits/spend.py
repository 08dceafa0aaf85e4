"""What each key has spent: its rows of DailyUsage, plus what this process has yet to write there."""

import time
from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import date, timedelta
from functools import lru_cache
from typing import NamedTuple

from django.db.models import Sum

from evidence.log.batch import Batch
from evidence.log.writer import LogWriter
from evidence.models import DailyUsage
from gateway.models import ClientKey
from providers.models import Revision

REREAD_SECONDS = 30
CUT_OFF_REREAD_SECONDS = 0.5  # with Redis away, only the database tells of other processes' spend
Period = ClientKey.Period
Readings = dict[str, dict[str, float]]  # USD, by the first day of a period and then by key


class Spent(NamedTuple):
    usd: float = 0.0
    unpriced: int = 0  # requests whose cost is unknown


def current_spend(key: ClientKey) -> Spent:
    """In the current period of its budget, as the database has it."""
    return spent_since(period_starts(time.time())[key.budget_period], [key.name]).get(key.name, Spent())


def spent_since(day: str, keys: Collection[str] | None = None) -> dict[str, Spent]:
    rows = DailyUsage.objects.all() if keys is None else DailyUsage.objects.filter(key__in=keys)
    sums = rows.filter(day__gte=day).values_list("key").annotate(Sum("cost_usd"), Sum("unpriced"))
    return {key: Spent(usd, unpriced) for key, usd, unpriced in sums}


def period_starts(now: float) -> Mapping[str, str]:
    """The first day of each kind of period, as ISO text."""
    return _starts_in_epoch(int(now // 86_400))


@lru_cache(maxsize=2)
def _starts_in_epoch(days: int) -> Mapping[str, str]:
    return _starts_on(str(date(1970, 1, 1) + timedelta(days)))


def _starts_on(day: str) -> Mapping[str, str]:
    return {Period.DAY: day, Period.MONTH: f"{day[:8]}01", Period.TOTAL: str(date.min)}


class Spend:
    """Kept for every key and every kind of period, so that a new budget holds from its first request."""

    def __init__(self, log: LogWriter) -> None:
        self._log = log
        self._saved: Readings = defaultdict(dict)

    def of(self, key: str, since: str) -> float:
        return self._saved[since].get(key, 0.0) + sum(usd for day, usd in self.unsaved(key).items() if day >= since)

    def saved(self, key: str, now: float) -> dict[str, float]:
        """By the first day of each current period."""
        return {since: self._saved[since].get(key, 0.0) for since in period_starts(now).values()}

    def unsaved(self, key: str) -> dict[str, float]:
        """By day."""
        days: dict[str, float] = {}
        for batch in self._log.unsaved:
            for day, usd in batch.spend.get(key, {}).items():
                days[day] = days.get(day, 0.0) + usd
        return days

    def absorb(self, stored: Batch, readings: Readings, now: float) -> None:
        """The readings were taken after the batch was stored, so they include it."""
        for key, days in stored.spend.items():
            for day, usd in days.items():
                for since in set(_starts_on(day).values()):
                    self._saved[since][key] = self._saved[since].get(key, 0.0) + usd
        for since, spent in readings.items():
            self._saved[since].update(spent)
        current = period_starts(now)
        for since in self._saved.keys() - current.values():
            if since < current[Period.DAY]:
                del self._saved[since]


class SpendReader:
    """Learns what other processes have written. Used from the log writer's thread."""

    def __init__(self) -> None:
        self.budgets: dict[str, str] = {}  # the period of each key that has one
        self._revision: int | None = None
        self._read_at = 0.0

    def read_all(self, now: float) -> Readings:
        starts = set(period_starts(now).values())
        return {since: {key: spent.usd for key, spent in spent_since(since).items()} for since in starts}

    def read(self, in_use: Collection[str], now: float, *, cut_off: bool) -> Readings:
        """The keys in use that have a budget. After an edit, and now and then, all that have one."""
        revision = Revision.objects.filter(name=Revision.CONFIG).values_list("value", flat=True).first()
        if revision == self._revision and now - self._read_at < (CUT_OFF_REREAD_SECONDS if cut_off else REREAD_SECONDS):
            return self._read(in_use, now)
        self.budgets = dict(ClientKey.objects.exclude(budget_usd=None).values_list("name", "budget_period"))
        readings = self._read(self.budgets, now)
        self._revision, self._read_at = revision, now
        return readings

    def _read(self, keys: Collection[str], now: float) -> Readings:
        readings: Readings = defaultdict(dict)
        for period, since in period_starts(now).items():
            if wanted := [key for key in keys if self.budgets.get(key) == period]:
                spent = spent_since(since, wanted)
                readings[since] |= {key: spent.get(key, Spent()).usd for key in wanted}
        return readings
