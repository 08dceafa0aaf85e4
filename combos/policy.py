"""What follows a failed attempt, and what the client is told when nothing does. Pure."""

from collections.abc import Callable, Mapping
from operator import attrgetter

import msgspec

from combos.checks.tool_calls import BadCall
from combos.models import Combo
from providers.failures.failure import Blame, Failure, Flaw
from providers.upstream import Upstream
from providers.wire.errors import Category, Problem

FIRST_BACKOFF, LONGEST_BACKOFF = 0.25, 4.0
FINAL = frozenset({Blame.POLICY, Blame.OUTPUT, Blame.OURS})
_ABOUT_THE_REQUEST = frozenset({Blame.REQUEST, Blame.CONTEXT})
_TRANSIENT = frozenset({Blame.SERVER, Blame.NETWORK, Blame.CHANCE})
# Which of several targets' failures speaks for the request. Lower wins; among equals, the later.
_PRECEDENCE = {Blame.CONTEXT: 0, Blame.REQUEST: 1, Blame.EMPTY: 2, Blame.RATE_LIMIT: 4}
_MAX_CAUSES = 10


class RetryState(msgspec.Struct):
    """The retries and waits that one request has spent on one target."""

    retries: int = 0
    waited: float = 0
    repeated_empty: bool = False

    def wait_before_retry(self, failure: Failure, settings: Combo, jitter: float) -> float | None:
        """Seconds until the same target is tried again, or None to move on. `jitter` is between 0 and 1."""
        if failure.wait:
            self.waited += failure.wait
            return failure.wait if self.waited <= settings.patience else None
        if failure.blame in _TRANSIENT and not failure.is_slow and self.retries < settings.retries:
            self.retries += 1
            return min(FIRST_BACKOFF * 2.0 ** (self.retries - 1), LONGEST_BACKOFF) * (0.5 + jitter / 2)
        if isinstance(failure, BadCall) and self.retries < settings.retries:
            self.retries += 1
            return 0
        if failure.blame is Blame.EMPTY and settings.retry_empty and not self.repeated_empty:
            self.repeated_empty = True
            return 0
        return None


def is_final(failure: Failure) -> bool:
    """Whether no other target may be tried."""
    return failure.blame in FINAL and not isinstance(failure, BadCall)


def rules_out(failure: Failure, failed: Upstream, other: Upstream) -> bool:
    """Whether `other` would fail the same way."""
    if failure.blame is Blame.REQUEST:
        # A request that is too much for one account's allowance may suit another's.
        return other.model == failed.model and failure.category not in (Category.RATE_LIMIT, Category.OUT_OF_CREDIT)
    if failure.blame is Blame.CONTEXT and failure.flaw is not Flaw.TRUNCATED:  # truncation shows the window is wrong
        if other.context_window and failed.context_window:
            return other.context_window <= failed.context_window
        return (other.account.root, other.model) == (failed.account.root, failed.model)
    return False


def final_problem(causes: Mapping[str, Failure], retry_after: float | None = None) -> Problem:
    """The error for the client, from each target's last failure. `causes` is in the order of the failures."""
    name, main = min(reversed([*causes.items()]), key=lambda cause: _precedence(cause[1]))
    is_complaint = main.blame in _ABOUT_THE_REQUEST | FINAL

    def told(text_of: Callable[[Failure], str]) -> str:
        others = [f"{other}: {text_of(cause)[:300]}" for other, cause in causes.items() if other != name][:_MAX_CAUSES]
        if is_complaint:  # clients react to these words, so they come first and stay as they are
            return f"{text_of(main)} (from {name}; {'; '.join(others)})" if others else text_of(main)
        return "; ".join([f"{name}: {text_of(main)}", *others])

    message, stored = told(attrgetter("message")), told(attrgetter("for_log"))
    return Problem(main.category, message, main.code, None if is_complaint else retry_after, main.details, stored)


def no_candidates(left_out: Mapping[str, Problem]) -> Problem:
    """The error for a request that no target can take. It has the lowest status, which the client can act on."""
    if not left_out:
        return Problem(Category.UNAVAILABLE, "The combo has no targets.")
    category = min((problem.category for problem in left_out.values()), key=lambda category: category.status)
    reasons = [f"{name}: {problem}" for name, problem in left_out.items()]
    return Problem(category, f"No target can take this request. {'; '.join(reasons[:_MAX_CAUSES])}")


def _precedence(failure: Failure) -> int:
    return -1 if failure.blame in FINAL else _PRECEDENCE.get(failure.blame, 3)
