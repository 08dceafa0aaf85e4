"""From a record to a row of the log, in a form that SQLite and PostgreSQL both take as it is."""

from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import astuple

from evidence.records import AttemptRecord, RequestRecord
from providers.wire.events import NO_USAGE, Usage

MAX_NAME = 301
MAX_MESSAGE = 4000
_ROW_OVERHEAD = 900  # bytes that the tuple and its small values take in memory
_UNSTORABLE = dict.fromkeys([0, *range(0xD800, 0xE000)], "\N{REPLACEMENT CHARACTER}")  # NUL and lone surrogates
_encode = msgspec.json.Encoder().encode


class Row(NamedTuple):
    """The columns of RequestLog."""

    request_id: str
    started_at: str
    key: str
    endpoint: str
    stream: bool
    model: str
    target: str
    status: int
    error: str
    message: str
    verdict: str
    fell_back: bool
    deduplicated: bool
    duration_ms: int
    first_token_ms: int | None
    input_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    output_tokens: int | None
    reasoning_tokens: int | None
    cost_usd: float | None
    estimated: bool
    attempts: str

    @property
    def size(self) -> int:
        return _ROW_OVERHEAD + self.model.__sizeof__() + self.message.__sizeof__() + self.attempts.__sizeof__()


def row_of(record: RequestRecord) -> Row:
    attempts = record.attempts
    usage, cost, estimated, fell_back = _sum(attempts)
    return Row(
        record.request_id,
        datetime.fromtimestamp(record.started_at, UTC).isoformat(" ").removesuffix("+00:00"),
        record.key,
        record.endpoint,
        record.stream,
        storable(record.model, MAX_NAME),
        storable(record.target, MAX_NAME),
        record.status,
        str(record.error),
        storable(record.message, MAX_MESSAGE),
        str(record.verdict),
        fell_back,
        record.deduplicated,
        record.duration_ms,
        record.first_token_ms,
        usage.input,
        usage.cache_read,
        usage.cache_write,
        usage.output,
        usage.reasoning,
        cost,
        estimated,
        _encode([_storable_attempt(attempt) for attempt in attempts]).decode(),
    )


def storable(text: str, length: int) -> str:
    text = text[:length]
    return text if text.isprintable() else text.translate(_UNSTORABLE)


def _storable_attempt(attempt: AttemptRecord) -> AttemptRecord:
    if not (attempt.reason or attempt.adjusted):
        return attempt
    adjusted = tuple(storable(adjustment, MAX_MESSAGE) for adjustment in attempt.adjusted)
    return msgspec.structs.replace(attempt, reason=storable(attempt.reason, MAX_MESSAGE), adjusted=adjusted)


def _sum(attempts: list[AttemptRecord]) -> tuple[Usage, float | None, bool, bool]:
    """Usage, cost, whether any of it is an estimate, and whether more than one target was tried."""
    usage, estimated, fell_back = NO_USAGE, False, False
    cost: float | None = 0.0
    for attempt in attempts:
        usage = attempt.usage if usage is NO_USAGE else Usage(*map(_plus, astuple(usage), astuple(attempt.usage)))
        cost = None if cost is None or attempt.cost_usd is None else cost + attempt.cost_usd
        estimated |= attempt.estimated
        fell_back |= attempt.target != attempts[0].target
    return usage, cost, estimated, fell_back


def _plus(one: Any, other: Any) -> Any:
    return other if one is None else one + (other or 0)
