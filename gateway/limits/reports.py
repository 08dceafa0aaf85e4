"""What a process tells the others about its use of one scope. It is a whole state, so sending it twice is harmless."""

from collections.abc import Iterable

import msgspec

from gateway.limits.local import Limits, Use
from gateway.limits.scopes import Scope

LEASE_SECONDS = 20


class Report(msgspec.Struct):
    lease: float  # past this the process counts as dead, and so do its reservations and its unsaved spend
    requests: dict[int, int]  # by second
    tokens: dict[int, int]
    reserved_usd: float
    in_flight: int
    overrun_usd: float
    unsaved: dict[str, float]  # by day
    saved: dict[str, float]  # by the first day of a period: all processes' spend, as this one last read it

    @classmethod
    def of(cls, limits: Limits, scope: Scope, now: float) -> "Report":
        use, spend = limits.uses[scope], limits.spend
        requests, tokens = (window.buckets if window.total(now) else {} for window in (use.requests, use.tokens))
        reserved = use.reserved_usd, use.in_flight, use.overrun_usd
        return cls(now + LEASE_SECONDS, requests, tokens, *reserved, spend.unsaved(scope), spend.saved(scope, now))


def add_up(reports: Iterable[bytes], since: str, now: float) -> tuple[Use, float]:
    """All processes' use of a scope, and its spend."""
    use, saved, unsaved = Use(), 0.0, 0.0
    for report in map(_decode, reports):
        for window, buckets in ((use.requests, report.requests), (use.tokens, report.tokens)):
            for second, amount in buckets.items():
                window.add(second, amount)
        saved = max(saved, report.saved.get(since, 0.0))
        if report.lease > now:
            use.reserved_usd += report.reserved_usd
            use.in_flight += report.in_flight
            use.overrun_usd = max(use.overrun_usd, report.overrun_usd)
            unsaved += sum(usd for day, usd in report.unsaved.items() if day >= since)
    return use, saved + unsaved


_decode = msgspec.json.Decoder(Report).decode
