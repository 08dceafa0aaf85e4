"""Whose limits they are. A request may count against several scopes, and is admitted by all of them or by none."""

from dataclasses import dataclass
from typing import NamedTuple

from gateway.models import ClientKey
from providers.upstream import Upstream

KEY, CONNECTION, MODEL = "key", "connection", "model"
Period = ClientKey.Period


class Scope(NamedTuple):
    kind: str  # a noun, which refusals use: "This key has spent ..."
    name: str


@dataclass(frozen=True)
class Allowance:
    """One scope's limits. None means no limit."""

    scope: Scope
    requests_per_minute: int | None = None
    tokens_per_minute: int | None = None
    budget_usd: float | None = None
    budget_period: str = Period.MONTH
    max_concurrency: int | None = None


def allowances_of(upstream: Upstream) -> list[Allowance]:
    """The limits of a target's connection and of its model, where any are set."""
    scopes = Scope(CONNECTION, upstream.account.name), Scope(MODEL, upstream.name)
    return [
        Allowance(scope, requests, tokens, max_concurrency=at_once)
        for scope, (requests, tokens, at_once) in zip(scopes, upstream.limits, strict=True)
        if requests or tokens or at_once
    ]
