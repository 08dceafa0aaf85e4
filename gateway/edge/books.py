"""One request's admission and record: what it may use, and afterwards what it did."""

import math
import time
from collections.abc import Sequence

from msgspec.structs import replace

from combos.loop import Try
from evidence.records import AttemptRecord, RequestRecord
from gateway.ledger import Demand, Ledger, Ticket
from gateway.snapshot import Key
from providers.attempt import Attempt, Verdict
from providers.classify import without_quoted_input
from providers.failure import Blame
from providers.wire.errors import Problem
from providers.wire.estimate import BYTES_PER_TOKEN
from providers.wire.events import Usage

_VALID_EMPTY = "the reply is empty, and a native endpoint ended it as a normal turn"


class Books:
    def __init__(self, ledger: Ledger, key: Key, record: RequestRecord) -> None:
        self.record = record
        self.input_tokens = 0  # an estimate
        self.tries: Sequence[Try] = ()
        self._ledger, self._key = ledger, key
        self._started = time.monotonic()
        self._ticket: Ticket | None = None

    async def admit(self, demand: Demand | None) -> None:
        self._ticket = await self._ledger.admit(self._key, demand)

    def note(self, problem: Problem) -> None:
        record = self.record
        record.status, record.error, record.message = (
            problem.category.status,
            problem.category,
            without_quoted_input(problem.message),
        )

    def enter_attempts(self) -> None:
        record = self.record
        if self.tries and not record.attempts:
            record.attempts = [self._entry(made) for made in self.tries]
            last = self.tries[-1].attempt
            record.verdict = last.verdict
            if last.committed or last.verdict in (Verdict.ANSWERED, Verdict.VALID_EMPTY):
                record.target = last.call.upstream.name
                if last.first_token is not None:
                    record.first_token_ms = _milliseconds(last.first_token - self._started)

    def settle(self) -> None:
        self.enter_attempts()
        self.record.duration_ms = _milliseconds(time.monotonic() - self._started)
        self._ledger.settle(self._ticket, self.record)

    def _entry(self, made: Try) -> AttemptRecord:
        attempt, failure, upstream = made.attempt, made.attempt.failure, made.attempt.call.upstream
        usage, estimated = _usage(attempt, self.input_tokens)
        first_token = attempt.seconds_to_first_token
        no_failure = _VALID_EMPTY if attempt.verdict is Verdict.VALID_EMPTY else ""
        return AttemptRecord(
            target=upstream.name,
            why=made.why,
            verdict=attempt.verdict,
            offset_ms=_milliseconds(attempt.started - self._started),
            duration_ms=_milliseconds(attempt.ended - attempt.started),
            first_token_ms=None if first_token is None else _milliseconds(first_token),
            status=attempt.status,
            error=failure.category if failure else "",
            reason=without_quoted_input(failure.message) if failure else no_failure,
            cure=str(made.cure) if made.cure else "",
            adjusted=tuple([adjustment[:200] for adjustment in attempt.call.adjusted[:50]]),
            usage=usage,
            cost_usd=0.0 if not usage.known else upstream.price.cost(usage) if upstream.price else None,
            estimated=estimated,
        )


def _milliseconds(seconds: float) -> int:
    return round(seconds * 1000)


def _usage(attempt: Attempt, input_tokens: int) -> tuple[Usage, bool]:
    """What the upstream reported; or, where it must have done work and did not say how much, an estimate."""
    decoder, failure = attempt.decoder, attempt.failure
    usage = decoder.usage
    finished = attempt.finish is not None or attempt.verdict is Verdict.ANSWERED
    if finished and usage.input is not None and usage.output is not None:
        return usage, False
    abandoned = attempt.verdict is Verdict.CANCELLED or (failure is not None and failure.blame is Blame.TIMEOUT)
    if not (finished or abandoned or decoder.size or usage.known):
        return usage, False
    unreported = max(math.ceil(decoder.size / BYTES_PER_TOKEN) - usage.all_output, 0)
    given = input_tokens if usage.input is None else usage.input
    return replace(usage, input=given, output=(usage.output or 0) + unreported), True
