"""Requests that wait for room, in the order in which they came.

Requests that the same scopes refused form one line. Only its first asks again, so an ending attempt costs the same
however many wait.
"""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Collection, Hashable
from contextlib import suppress
from weakref import WeakValueDictionary

from combos.candidate_queue import TIMER_SLACK
from combos.gate import NoRoom
from providers.clock import Clock

POLL_SECONDS = 0.1  # nothing tells one process that another's attempt has ended


class Lines:
    """All of a process's lines."""

    def __init__(self, clock: Clock, *, is_shared: bool) -> None:
        self.clock = clock
        self.fronts: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()
        self._poll_seconds = POLL_SECONDS if is_shared else math.inf
        self._watchers: dict[Hashable, set[asyncio.Event]] = defaultdict(set)

    def room_freed(self, scope: Hashable) -> None:
        for event in self._watchers.get(scope, ()):
            event.set()

    async def until_room_is_freed(self, scopes: Collection[Hashable], seconds: float) -> None:
        freed = asyncio.Event()
        for scope in scopes:
            self._watchers[scope].add(freed)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(min(seconds, self._poll_seconds)):
                    await freed.wait()
        finally:
            for scope in scopes:
                self._watchers[scope].remove(freed)
                if not self._watchers[scope]:
                    del self._watchers[scope]


class Place:
    """One request's place in a line. Call `leave` once it is admitted, or has ended."""

    def __init__(self, lines: Lines) -> None:
        self._lines = lines
        self._front: asyncio.Lock | None = None  # held while this request is the first of its line

    async def wait(self, refusals: Collection[NoRoom], seconds: float) -> float | None:
        """Waits in line until it is worth asking again. Returns how long that took, or None if time runs out."""
        lines, started = self._lines, time.monotonic()
        certain = min((refusal.wait for refusal in refusals if not refusal.in_flight), default=math.inf)
        is_in_flight = any(refusal.in_flight for refusal in refusals)
        if seconds <= 0 or (certain > seconds and not is_in_flight):
            self.leave()
            return None
        scopes = frozenset(refusal.scope for refusal in refusals)
        front = lines.fronts.setdefault(scopes, asyncio.Lock())
        if front is not self._front:
            self.leave()
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await front.acquire()
                    self._front = front
        elif is_in_flight:
            await lines.until_room_is_freed(scopes, min(seconds, certain + TIMER_SLACK))
        else:
            await lines.clock.sleep(certain + TIMER_SLACK)
            return certain
        return time.monotonic() - started

    def leave(self) -> None:
        if self._front:
            self._front.release()
            self._front = None
