"""Cooldowns and lockouts as this process knows them. Changes apply at once; `providers.health.storage` stores them."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple

from cachetools import LRUCache

from providers.clock import Clock
from providers.failures.failure import Blame, Failure
from providers.upstream import Upstream
from providers.wire.errors import Category

HoldKey = tuple[str, str]  # a connection, and a model or "" for all of its models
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
    """A cooldown, on a whole connection, or a lockout, on one of its models."""

    until: float
    since: float
    level: int
    binding: bool  # the upstream stated the wait, so the target is not called early even as a last resort
    category: Category
    reason: str

    @property
    def summary(self) -> str:
        return f"it is held after {self.category}"


class Change(NamedTuple):
    """A hold to store, or with `cleared`, to delete."""

    hold: Hold
    cleared: bool
    connection_updated_at: datetime


@dataclass
class Observation:
    """What health tracks of one attempt while it runs."""

    upstream: Upstream
    started: float
    trials: list[HoldKey] = field(default_factory=list)
    cleared: dict[HoldKey, Hold] = field(default_factory=dict)  # at its first content, so a break after that relapses


class Health:
    def __init__(self, clock: Clock, on_change: Callable[[], None] = lambda: None) -> None:
        self.clock = clock
        self.holds: dict[HoldKey, Hold] = {}
        self.unsaved: dict[HoldKey, Change] = {}
        self.trials: set[HoldKey] = set()
        self._on_change = on_change
        self._strikes: LRUCache[HoldKey, dict[Hashable, Blame]] = LRUCache(MAX_HOLDS)

    def hold_on(self, upstream: Upstream) -> Hold | None:
        """The hold in force on an upstream. An expired hold stays in force while its trial request is in flight."""
        if not self.holds:
            return None
        now, found = self.clock.now(), []
        for key in _keys(upstream):
            if hold := self.holds.get(key):
                if hold.until > now:
                    found.append(hold)
                elif key in self.trials:
                    found.append(replace(hold, binding=False))
        return max(found, key=lambda hold: (hold.binding, hold.until), default=None)

    def begin(self, upstream: Upstream) -> Observation:
        observation = Observation(upstream, self.clock.now())
        if self.holds:
            observation.trials = [key for key in _keys(upstream) if key in self.holds and key not in self.trials]
            self.trials.update(observation.trials)
        return observation

    def end(self, observation: Observation) -> None:
        self.trials.difference_update(observation.trials)
        observation.trials = []

    def answering(self, observation: Observation) -> None:
        """Clears the upstream's holds at an attempt's first content, so that others need not wait for its end."""
        for key in _keys(observation.upstream) if self.holds else ():
            hold = self.holds.get(key)
            # An attempt that began before a hold, or before this process heard of a stated wait, proves nothing of it.
            if hold and (hold.until if hold.binding else hold.since) <= observation.started:
                observation.cleared[key] = self.holds.pop(key)
                self._changed(key, Change(hold, True, observation.upstream.account.updated_at))
        self.end(observation)

    def succeeded(self, observation: Observation) -> None:
        self.answering(observation)
        for key in _keys(observation.upstream) if self._strikes else ():
            self._strikes.pop(key, None)

    def failed(self, observation: Observation, failure: Failure, prompt: Hashable = None) -> None:
        """Counts a failure, and starts or extends a hold. Empty replies to the same `prompt` count once."""
        backoff = _BACKOFFS.get(failure.blame)
        if backoff is None:
            return
        key, now = _key_of(observation.upstream, failure.blame), self.clock.now()
        held = self.holds.get(key) or observation.cleared.get(key)
        if held and held.binding and held.until > now + (failure.wait or 0):
            return
        level = 0
        if held and _family(held.category) == _family(failure.category) and failure.blame is not Blame.EMPTY:
            # Failures of attempts that were in flight when the hold began are the same event, not more evidence.
            together = observation.started < held.since
            if together and not failure.wait:
                return
            level = min(held.level + (not together), MAX_LEVEL)
        elif not failure.wait and self._strike(key, failure.blame, prompt) < backoff.strikes:
            return
        if held or len(self.holds) < MAX_HOLDS:
            wait = failure.wait or min(backoff.first * 2**level, backoff.longest)
            reason = failure.for_log
            hold = self.holds[key] = Hold(now + wait, now, level, bool(failure.wait), failure.category, reason)
            self._strikes.pop(key, None)
            self._changed(key, Change(hold, False, observation.upstream.account.updated_at))

    def adopt(self, stored: dict[HoldKey, Hold]) -> None:
        """Replaces the holds with the stored ones, keeping this process's unsaved changes."""
        for key, change in self.unsaved.items():
            if change.cleared:
                stored.pop(key, None)
            else:
                stored[key] = change.hold
        self.holds = stored

    def _strike(self, key: HoldKey, blame: Blame, prompt: Hashable) -> int:
        """Records a failure and returns how many came in a row. Empty replies are counted apart from outages."""
        strikes = self._strikes.setdefault(key, {})
        strikes[object() if prompt is None else prompt] = blame
        return sum((earlier is Blame.EMPTY) == (blame is Blame.EMPTY) for earlier in strikes.values())

    def _changed(self, key: HoldKey, change: Change) -> None:
        self.unsaved[key] = change
        self._on_change()


def _keys(upstream: Upstream) -> tuple[HoldKey, HoldKey]:
    return (upstream.account.name, ""), (upstream.account.name, upstream.model)


def _key_of(upstream: Upstream, blame: Blame) -> HoldKey:
    connection, model = _keys(upstream)
    if blame is Blame.RATE_LIMIT:
        return model if upstream.account.provider.meters_per_model else connection
    return connection if blame in (Blame.ACCOUNT, Blame.NETWORK) else model


def _family(category: Category) -> Category:
    return Category.UNAVAILABLE if category in _OUTAGES else category
