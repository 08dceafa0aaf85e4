"""The rules of admission, and the counts of one process. With no Redis, this is all there is."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from gateway.limits.demand import Ask
from gateway.limits.spend import Period, Spend, period_starts
from gateway.limits.window import Window
from gateway.snapshot import Key
from providers.wire.errors import Category, Problem

ROUNDING = 1e-12  # of a budget's size: ten times 0.1 has spent a budget of 1
HELD_RETRY_SECONDS = 2  # nobody knows when a request in flight will end
_RENEWAL = {
    Period.DAY.value: "It renews at midnight UTC.",
    Period.MONTH.value: "It renews on the first of the month, UTC.",
    Period.TOTAL.value: "It does not renew.",
}


@dataclass(slots=True)
class Use:
    """What counts against one key's limits, apart from its spend."""

    requests: Window = field(default_factory=Window)
    tokens: Window = field(default_factory=Window)
    held_usd: float = 0.0
    in_flight: int = 0
    overrun_usd: float = 0.0  # what the last billed request cost, if that was more than it held

    @property
    def at_stake_usd(self) -> float:
        """A provider can bill for more than a request shows, and then it is likely to do so again."""
        return max(self.held_usd, self.in_flight * self.overrun_usd)


class Ticket(NamedTuple):
    """What an admitted request was given, and must hand back."""

    key: str = ""
    second: int = 0
    ask: Ask = Ask()


class BudgetHeld(Problem):
    """Only requests in flight are in the way."""


class Limits:
    def __init__(self, spend: Spend) -> None:
        self.spend = spend
        self.uses: dict[str, Use] = defaultdict(Use)

    def admit(self, key: Key, ask: Ask, now: float) -> Ticket:
        spent = 0.0 if ask.usd is None else self.spend.of(key.name, period_starts(now)[key.budget_period])
        if problem := refusal(key, ask, self.uses[key.name], spent, now):
            raise problem
        return self.grant(key, ask, now)

    def grant(self, key: Key, ask: Ask, now: float) -> Ticket:
        use, second = self.uses[key.name], int(now)
        if key.requests_per_minute:
            use.requests.add(second, 1)
        use.tokens.add(second, ask.tokens)
        use.held_usd += ask.usd or 0.0
        use.in_flight += 1
        return Ticket(key.name, second, ask)

    def release(self, ticket: Ticket, tokens_used: int, now: float, cost_usd: float = 0.0) -> None:
        """The tokens really used count from now, since a long stream outlasts the minute that it began in."""
        use, ask = self.uses[ticket.key], ticket.ask
        if ask.tokens:
            use.tokens.take_back(ticket.second, ask.tokens)
            use.tokens.add(int(now), tokens_used)
        if cost_usd and ask.usd is not None:
            use.overrun_usd = cost_usd if cost_usd > ask.usd else 0.0
        use.in_flight -= 1
        use.held_usd = use.held_usd - (ask.usd or 0.0) if use.in_flight else 0.0


def ceiling(budget_usd: float) -> float:
    return budget_usd * (1 - ROUNDING)


def refusal(key: Key, ask: Ask, use: Use, spent: float, now: float) -> Problem | None:
    """admit.lua asks the same questions of all processes' counts together."""
    budget = None if ask.usd is None else key.budget_usd
    if budget is not None and spent >= ceiling(budget):
        message = f"This key has spent {_usd(spent)} of its budget of {_usd(budget)}. {_RENEWAL[key.budget_period]}"
        return Problem(Category.BUDGET_EXCEEDED, message)
    for_requests = use.requests.wait_for(1, key.requests_per_minute, now)
    for_tokens = use.tokens.wait_for(ask.input_tokens, key.tokens_per_minute, now)
    if for_requests > for_tokens:
        return too_soon(f"This key has used its requests per minute ({key.requests_per_minute:,}).", for_requests)
    if for_tokens:
        used, limit = use.tokens.total(now), key.tokens_per_minute
        message = f"This key has used or reserved {used:,} of its {limit:,} tokens a minute, leaving too few."
        return too_soon(message, for_tokens)
    if budget is not None and spent + use.at_stake_usd >= ceiling(budget):
        message = (
            f"This key's requests in flight could cost the {_usd(budget - spent)} that is left of its budget. "
            "Try again when they have ended. With a lower limit on output tokens, more can run at once."
        )
        return BudgetHeld(Category.KEY_RATE_LIMIT, message, retry_after=HELD_RETRY_SECONDS)
    return None


def too_soon(message: str, wait: float = HELD_RETRY_SECONDS) -> Problem:
    return Problem(Category.KEY_RATE_LIMIT, message, retry_after=wait)


def _usd(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${amount:.6f}".rstrip("0")
