"""Whose limits they are. A request may count against several scopes, and is admitted by all of them or by none."""

from dataclasses import dataclass
from typing import NamedTuple

from gateway.models import ClientKey

KEY = "key"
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
