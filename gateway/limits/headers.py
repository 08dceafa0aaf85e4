"""Tells a client how much of its key's rate limits is left, in the headers that OpenAI uses for that."""

from collections.abc import Mapping, Sequence

from gateway.limits.local import Limits
from gateway.limits.scopes import Allowance, Scope
from gateway.limits.window import SECONDS

_NAMES = [
    tuple(b"x-ratelimit-%b-%b" % (fact, kind) for fact in (b"limit", b"remaining", b"reset"))
    for kind in (b"requests", b"tokens")
]
_NONE_ELSEWHERE = (0, 0)


def rate_limit_headers(
    allowances: Sequence[Allowance], limits: Limits, elsewhere: Mapping[Scope, Sequence[int]], now: float
) -> list[tuple[bytes, bytes]]:
    """The `x-ratelimit-*` headers for a key's tightest limits. `elsewhere` has other processes' counts."""
    tightest: dict[int, tuple[int, int, int]] = {}
    for each in allowances:
        use, others = limits.uses[each.scope], elsewhere.get(each.scope, _NONE_ELSEWHERE)
        for kind, limit, window in (
            (0, each.requests_per_minute, use.requests),
            (1, each.tokens_per_minute, use.tokens),
        ):
            if limit:
                left = max(limit - window.total(now) - others[kind], 0)
                if kind not in tightest or left < tightest[kind][1]:
                    tightest[kind] = limit, left, SECONDS if others[kind] else window.seconds_to_empty(now)
    headers: list[tuple[bytes, bytes]] = []
    for kind, (limit, left, reset) in tightest.items():
        headers += zip(_NAMES[kind], (b"%d" % limit, b"%d" % left, b"%ds" % reset), strict=True)
    return headers
