"""Estimates the tokens and money to reserve for a request before it is sent."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gateway.limits.scopes import Allowance
from providers.upstream import Upstream
from providers.wire.estimate import BYTES_PER_TOKEN
from providers.wire.events import Usage

LONGEST_REPLY = 128_000  # tokens, where neither the request nor the model's profile says
USUAL_REPLY, LONG_REPLY = 256, 4096  # agents ask for ten times what they get, so their limit is no estimate
_MAX_RESERVED_USD, _MAX_TOKENS = 1e6, 2**31  # keep sums of reservations finite and precise, whatever a request asks for


class Ask(NamedTuple):
    """What one request asks of one scope."""

    allowance: Allowance
    input_tokens: int = 0  # must fit in the minute's allowance
    tokens: int = 0  # reserved from it
    usd: float | None = None  # reserved from the budget; None where no budget applies


@dataclass
class Demand:
    """What a request could use."""

    input_tokens: int  # an estimate
    max_output_tokens: int | None  # the request's own limit; 0 for embeddings
    upstreams: Sequence[Upstream]  # all priced, if the key has a budget
    choices: int = 1
    billed_attempts: int = 1  # more with reask

    def __post_init__(self) -> None:
        if self.max_output_tokens is not None and self.max_output_tokens < 0:  # llama.cpp's way to say "no limit"
            self.max_output_tokens = None

    def ask(self, allowance: Allowance) -> Ask:
        usd = None if allowance.budget_usd is None else min(max(map(self._most_on, self.upstreams)), _MAX_RESERVED_USD)
        if (limit := allowance.tokens_per_minute) is None:
            return Ask(allowance, usd=usd)
        reply = USUAL_REPLY if self.max_output_tokens is None else min(self.max_output_tokens, LONG_REPLY)
        # Cut to the allowance, a request that is larger than it fits when nothing else has been used for a minute.
        return Ask(
            allowance, min(self.input_tokens, limit), min(self.input_tokens + self._for_all_choices(reply), limit), usd
        )

    def _most_on(self, upstream: Upstream) -> float:
        if (price := upstream.price) is None:
            return _MAX_RESERVED_USD
        window, reply = upstream.context_window or _MAX_TOKENS, self.max_output_tokens
        if reply is None:
            reply = upstream.max_output_tokens or LONGEST_REPLY
        reply = min(reply, upstream.max_output_tokens or window)
        # Text has at most one token to a byte, and each reask sends the earlier replies back.
        prompt = self.input_tokens * BYTES_PER_TOKEN + reply * (self.billed_attempts - 1)
        if reply:  # in a request for embeddings, each text has the whole window to itself
            prompt = min(prompt, window)
        output = self._for_all_choices(reply)
        fresh, cached = Usage(input=prompt, output=output), Usage(cache_write=prompt, output=output)
        return max(price.cost(fresh), price.cost(cached)) * self.billed_attempts

    def _for_all_choices(self, tokens: int) -> int:
        return min(tokens * max(self.choices, 1), _MAX_TOKENS)
