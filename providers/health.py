"""Cooldowns and lockouts as this process knows them. Changes apply at once; `providers.holds` stores them."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple

from cachetools import LRUCache

from providers.classify import without_quoted_input
from providers.clock import Clock
from providers.failure import Blame, Failure
from providers.upstream import Upstream
from providers.wire.errors import Category

Scope = tuple[str, str]  # a connection, and a model or "" for all of its models
STRIKES = 3
MAX_LEVEL = 20
MAX_HOLDS = 10_000  # clients choose the model names in direct calls


class Backoff(NamedTuple):
    first: float
    longest: float
    strikes: int = 1  # failures in a row that it takes


_SHAKY = Backoff(5, 20, STRIKES)
_BACKOFFS = {
    Blame.ACCOUNT: Backoff(1800, 1800),
    Blame.RATE_LIMIT: Backoff(3, 120),
    Blame.NO_MODEL: Backoff(30, 1800),
    Blame.SERVER: _SHAKY,
    Blame.NETWORK: _SHAKY,
    Blame.TIMEOUT: _SHAKY,
    Blame.EMPTY: _SHAKY,
}
_OUTAGES = {Category.UNAVAILABLE, Category.NOT_LOADED, Category.INVALID_RESPONSE, Category.TIMEOUT}


@dataclass(frozen=True)
class Hold:
    until: float
    since: float
    level: int
    binding: bool  # the upstream stated the wait, so the target is not called early even as a last resort
    category: Category
    reason: str


class Change(NamedTuple):
    """A hold to store, or with `cleared`, to delete."""

    hold: Hold
    cleared: bool
    connection_updated_at: datetime


@dataclass
class Visit:
    """One attempt, from health's side."""

    upstream: Upstream
    started: float
    trials: list[Scope] = field(default_factory=list)
    cleared: dict[Scope, Hold] = field(default_factory=dict)  # at its first content, so a break after that relapses


class Health:
    def __init__(self, clock: Clock, on_change: Callable[[], None] = lambda: None) -> None:
        self.clock = clock
        self.holds: dict[Scope, Hold] = {}
        self.unsaved: dict[Scope, Change] = {}
        self.trials: set[Scope] = set()
        self._on_change = on_change
        self._strikes: LRUCache[Scope, dict[Hashable, Blame]] = LRUCache(MAX_HOLDS)

    def hold_on(self, upstream: Upstream) -> Hold | None:
        """The hold that keeps requests away now. One that has run out still does while its trial is in flight."""
        if not self.holds:
            return None
        now, found = self.clock.now(), []
        for scope in _scopes(upstream):
            if hold := self.holds.get(scope):
                if hold.until > now:
                    found.append(hold)
                elif scope in self.trials:
                    found.append(replace(hold, binding=False))
        return max(found, key=lambda hold: (hold.binding, hold.until), default=None)

    def begin(self, upstream: Upstream) -> Visit:
        visit = Visit(upstream, self.clock.now())
        if self.holds:
            visit.trials = [scope for scope in _scopes(upstream) if scope in self.holds and scope not in self.trials]
            self.trials.update(visit.trials)
        return visit

    def end(self, visit: Visit) -> None:
        self.trials.difference_update(visit.trials)
        visit.trials = []

    def answering(self, visit: Visit) -> None:
        """Content has come. A trial ends here rather than keep other requests away for the length of a stream."""
        for scope in _scopes(visit.upstream) if self.holds else ():
            hold = self.holds.get(scope)
            # An attempt that began before a hold, or before this process heard of a stated wait, proves nothing of it.
            if hold and (hold.until if hold.binding else hold.since) <= visit.started:
                visit.cleared[scope] = self.holds.pop(scope)
                self._changed(scope, Change(hold, True, visit.upstream.account.updated_at))
        self.end(visit)

    def succeeded(self, visit: Visit) -> None:
        self.answering(visit)
        for scope in _scopes(visit.upstream) if self._strikes else ():
            self._strikes.pop(scope, None)

    def failed(self, visit: Visit, failure: Failure, prompt: Hashable = None) -> None:
        """`prompt` identifies the request, so that one prompt's empty answers count once."""
        backoff = _BACKOFFS.get(failure.blame)
        if backoff is None:
            return
        scope, now = _scope_of(visit.upstream, failure.blame), self.clock.now()
        held = self.holds.get(scope) or visit.cleared.get(scope)
        if held and held.binding and held.until > now + (failure.wait or 0):
            return
        level = 0
        if held and _family(held.category) == _family(failure.category) and failure.blame is not Blame.EMPTY:
            # Failures of attempts that were in flight when the hold began are the same event, not more evidence.
            together = visit.started < held.since
            if together and not failure.wait:
                return
            level = min(held.level + (not together), MAX_LEVEL)
        elif not failure.wait and self._strike(scope, failure.blame, prompt) < backoff.strikes:
            return
        if held or len(self.holds) < MAX_HOLDS:
            wait = failure.wait or min(backoff.first * 2**level, backoff.longest)
            reason = without_quoted_input(failure.message)
            hold = self.holds[scope] = Hold(now + wait, now, level, bool(failure.wait), failure.category, reason)
            self._strikes.pop(scope, None)
            self._changed(scope, Change(hold, False, visit.upstream.account.updated_at))

    def adopt(self, stored: dict[Scope, Hold]) -> None:
        """Takes the database's view, but for what has changed here since."""
        for scope, change in self.unsaved.items():
            if change.cleared:
                stored.pop(scope, None)
            else:
                stored[scope] = change.hold
        self.holds = stored

    def _strike(self, scope: Scope, blame: Blame, prompt: Hashable) -> int:
        """Empty replies are counted apart from outages."""
        strikes = self._strikes.setdefault(scope, {})
        strikes[object() if prompt is None else prompt] = blame
        return sum((earlier is Blame.EMPTY) == (blame is Blame.EMPTY) for earlier in strikes.values())

    def _changed(self, scope: Scope, change: Change) -> None:
        self.unsaved[scope] = change
        self._on_change()


def _scopes(upstream: Upstream) -> tuple[Scope, Scope]:
    return (upstream.account.name, ""), (upstream.account.name, upstream.model)


def _scope_of(upstream: Upstream, blame: Blame) -> Scope:
    connection, model = _scopes(upstream)
    if blame is Blame.RATE_LIMIT:
        return model if upstream.account.provider.meters_per_model else connection
    return connection if blame in (Blame.ACCOUNT, Blame.NETWORK) else model


def _family(category: Category) -> Category:
    return Category.UNAVAILABLE if category in _OUTAGES else category
