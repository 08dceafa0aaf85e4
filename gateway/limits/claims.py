"""What a process tells the others about one key. It is a whole state, never a change, so it can be sent twice."""

from collections.abc import Iterable

import msgspec

from gateway.limits.demand import Ask
from gateway.limits.local import Limits, Use, ceiling
from gateway.limits.spend import period_starts
from gateway.snapshot import Key

LEASE_SECONDS = 20


class Claim(msgspec.Struct):
    lease: float  # past this the process counts as dead, and so do its holds and its unsaved spend
    requests: dict[int, int]  # by second
    tokens: dict[int, int]
    held_usd: float
    in_flight: int
    overrun_usd: float
    unsaved: dict[str, float]  # by day
    saved: dict[str, float]  # by the first day of a period: all processes' spend, as this one last read it

    @classmethod
    def of(cls, limits: Limits, key: str, now: float) -> "Claim":
        use, spend = limits.uses[key], limits.spend
        requests, tokens = (window.buckets if window.total(now) else {} for window in (use.requests, use.tokens))
        held = use.held_usd, use.in_flight, use.overrun_usd
        return cls(now + LEASE_SECONDS, requests, tokens, *held, spend.unsaved(key), spend.saved(key, now))


class Question(msgspec.Struct, omit_defaults=True):
    """Requests that wait for admission, in order, with their key's limits."""

    asks: list[Ask]
    since: str
    requests: int | None = None
    tokens: int | None = None
    usd: float | None = None

    @classmethod
    def of(cls, key: Key, asks: list[Ask], now: float) -> "Question":
        usd = None if key.budget_usd is None else ceiling(key.budget_usd)
        return cls(asks, period_starts(now)[key.budget_period], key.requests_per_minute, key.tokens_per_minute, usd)


def add_up(claims: Iterable[bytes], since: str, now: float) -> tuple[Use, float]:
    """All processes' use of a key, and its spend."""
    use, saved, unsaved = Use(), 0.0, 0.0
    for claim in map(_decode, claims):
        for window, buckets in ((use.requests, claim.requests), (use.tokens, claim.tokens)):
            for second, amount in buckets.items():
                window.add(second, amount)
        saved = max(saved, claim.saved.get(since, 0.0))
        if claim.lease > now:
            use.held_usd += claim.held_usd
            use.in_flight += claim.in_flight
            use.overrun_usd = max(use.overrun_usd, claim.overrun_usd)
            unsaved += sum(usd for day, usd in claim.unsaved.items() if day >= since)
    return use, saved + unsaved


_decode = msgspec.json.Decoder(Claim).decode
