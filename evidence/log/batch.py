"""What one transaction writes: rows of the log, and what they add to the totals."""

import secrets

import msgspec

from evidence.log.names import Names
from evidence.log.rows import MAX_NAME, Row, storable
from evidence.records import AttemptRecord, RequestRecord


class Totals(msgspec.Struct, gc=False):
    """Named as the columns of DailyUsage and HourlyTraffic."""

    requests: int = 0
    errors: int = 0
    fallbacks: int = 0
    unpriced: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float = 0.0
    first_tokens: int = 0
    first_token_ms: int = 0

    def count(self, row: Row) -> None:
        self.requests += 1
        self.errors += row.status >= 400
        self.fallbacks += row.fell_back
        self.unpriced += row.cost_usd is None
        if row.first_token_ms is not None:
            self.first_tokens += 1
            self.first_token_ms += row.first_token_ms

    def charge(self, attempt: AttemptRecord) -> None:
        self.input_tokens += attempt.usage.all_input
        self.output_tokens += attempt.usage.all_output
        self.cost_usd += attempt.cost_usd or 0.0


class Batch(msgspec.Struct):
    """The totals cover every request, also those whose rows were dropped. Days and hours are ISO text, in UTC."""

    id: int = msgspec.field(default_factory=lambda: secrets.randbits(63))
    rows: list[Row] = []
    size: int = 0
    daily: dict[tuple[str, str, str, str], Totals] = {}  # by key, day, model and target
    hourly: dict[str, Totals] = {}
    spend: dict[str, dict[str, float]] = {}  # by key, then day
    in_doubt: bool = False  # a commit was asked for, and may have happened

    def keep(self, row: Row) -> None:
        self.rows.append(row)
        self.size += row.size

    def total(self, record: RequestRecord, row: Row, names: Names) -> None:
        """The request counts for the target that answered, and each attempt's usage for the target that it went to."""
        day, model = row.started_at[:10], storable(names.model_of(record), MAX_NAME)
        hourly = self.hourly.setdefault(f"{row.started_at[:13]}:00:00", Totals())

        def daily(target: str) -> Totals:
            return self.daily.setdefault((row.key, day, model, names.bounded(target, works=True)), Totals())

        answering = daily(row.target)
        answering.count(row)
        hourly.count(row)
        for attempt in record.attempts:
            if attempt.usage.known:
                (answering if attempt.target == row.target else daily(attempt.target[:MAX_NAME])).charge(attempt)
                hourly.charge(attempt)
            if attempt.cost_usd:
                days = self.spend.setdefault(row.key, {})
                days[day] = days.get(day, 0.0) + attempt.cost_usd
