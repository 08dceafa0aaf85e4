"""From attempts as they ran to the records that are billed and logged."""

from msgspec.structs import replace

from combos.loop import Try
from evidence.records import AttemptRecord
from providers.attempt import Attempt, Verdict
from providers.failure import Blame
from providers.wire.estimate import BYTES_PER_TOKEN
from providers.wire.events import Usage


def attempt_record(made: Try, request_started: float, input_tokens: int) -> AttemptRecord:
    attempt, failure, upstream = made.attempt, made.attempt.failure, made.attempt.call.upstream
    usage, estimated = _usage(attempt, input_tokens)
    first_token = attempt.seconds_to_first_token
    return AttemptRecord(
        target=upstream.name,
        why=made.why,
        verdict=attempt.verdict,
        offset_ms=milliseconds(attempt.started - request_started),
        duration_ms=milliseconds(attempt.ended - attempt.started),
        first_token_ms=None if first_token is None else milliseconds(first_token),
        status=attempt.status,
        error=failure.category if failure else "",
        reason=failure.message if failure else _VALID_EMPTY if attempt.verdict is Verdict.VALID_EMPTY else "",
        cure=str(made.cure) if made.cure else "",
        adjusted=tuple(adjustment[:200] for adjustment in attempt.call.adjusted[:50]),
        usage=usage,
        cost_usd=0.0 if not usage.known else upstream.price.cost(usage) if upstream.price else None,
        estimated=estimated,
    )


def milliseconds(seconds: float) -> int:
    return max(round(seconds * 1000), 0)


_VALID_EMPTY = "the reply is empty, and a native endpoint ended it as a normal turn"


def _usage(attempt: Attempt, input_tokens: int) -> tuple[Usage, bool]:
    """What the upstream reported; or, where it must have done work and did not say how much, an estimate."""
    decoder, failure = attempt.decoder, attempt.failure
    usage = decoder.usage
    finished = attempt.finish is not None or (failure is None and attempt.verdict is not Verdict.CANCELLED)
    if finished and usage.input is not None and usage.output is not None:
        return usage, False
    abandoned = attempt.verdict is Verdict.CANCELLED or (failure is not None and failure.blame is Blame.TIMEOUT)
    if not (finished or abandoned or decoder.size or usage.known):
        return usage, False
    unreported = max(-(-decoder.size // BYTES_PER_TOKEN) - usage.all_output, 0)
    given = input_tokens if usage.input is None else usage.input
    return replace(usage, input=given, output=(usage.output or 0) + unreported), True
