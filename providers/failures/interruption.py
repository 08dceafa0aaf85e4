"""Explains an exception that ended an attempt, by how far the attempt had come."""

from typing import NamedTuple

import httpx

from providers.failures.classify import Source, classify, redact
from providers.failures.failure import Blame, Failure
from providers.http.transport import NoAnswer, NoConnection, OutOfSockets
from providers.wire.errors import BadGeneration, Category, Garbled, Problem, UpstreamError

# An upstream that hangs up after this much silence has timed out on its side, and would do so again.
LONG_SILENCE_SECONDS = 30


class Progress(NamedTuple):
    seconds: float
    silent_seconds: float  # since the upstream last sent anything
    has_headers: bool
    has_body: bool
    has_content: bool

    @property
    def is_long_silent(self) -> bool:
        return self.silent_seconds >= LONG_SILENCE_SECONDS


def explain(error: Exception, source: Source, progress: Progress) -> Failure:
    match error:
        case UpstreamError(payload=payload):
            return classify(200, {}, payload, source)
        case Problem():
            return Failure.of_request(error)
        case OutOfSockets():
            return Failure(Blame.OURS, Category.GATEWAY_UNAVAILABLE, str(error))
        case httpx.TransportError() | Garbled() if progress.is_long_silent:
            message = f"the connection closed after {progress.silent_seconds:.0f} s of silence"
            return Failure(Blame.TIMEOUT, Category.TIMEOUT, message)
        case httpx.TransportError() if not progress.has_headers:
            message = f"cannot reach {source.url}: {error}"
            shared, is_slow = not isinstance(error, NoAnswer), isinstance(error, NoConnection)
            return Failure(Blame.NETWORK, Category.UNAVAILABLE, message, shared=shared, is_slow=is_slow)
        case TimeoutError():
            what = "the reply stalled, with no end" if progress.has_content else "no answer"
            return Failure(Blame.TIMEOUT, Category.TIMEOUT, f"{what} after {progress.seconds:.1f} s")
    blame = Blame.CHANCE if isinstance(error, BadGeneration) else Blame.SERVER
    message = str(error) if progress.has_body else f"{source.url} answered, but {error}"
    return Failure(blame, Category.INVALID_RESPONSE, redact(message, source.secrets))
