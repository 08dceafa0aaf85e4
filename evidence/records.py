"""What the gateway hands to the log writer when a request is over."""

import msgspec

from providers.wire.events import NO_USAGE, Usage


class AttemptRecord(msgspec.Struct, omit_defaults=True, gc=False):
    """Stored as JSON in `RequestLog.attempts`, with defaults left out."""

    target: str
    why: str  # first, transient, fallback, repair or reask
    verdict: str  # a providers.attempt.Verdict
    offset_ms: int  # from the start of the request
    duration_ms: int
    first_token_ms: int | None = None
    status: int | None = None  # the upstream's
    error: str = ""  # a category
    reason: str = ""  # in words
    cure: str = ""  # the quirk that a repair switched on
    adjusted: tuple[str, ...] = ()
    usage: Usage = NO_USAGE
    cost_usd: float | None = 0.0  # None when the price is unknown
    estimated: bool = False


class RequestRecord(msgspec.Struct, kw_only=True, gc=False):
    """See RequestLog for the meaning of each field."""

    request_id: str
    started_at: float  # seconds since the epoch
    key: str
    endpoint: str
    stream: bool = False
    model: str = ""
    target: str = ""
    status: int = 200
    error: str = ""
    message: str = ""
    verdict: str = ""
    deduplicated: bool = False
    duration_ms: int = 0
    first_token_ms: int | None = None
    attempts: list[AttemptRecord] = []
