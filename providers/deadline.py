"""A timeout that is cheap to push back, so that a stream needs no timer per chunk."""

import asyncio
import math
from types import TracebackType


class Deadline:
    """Raises TimeoutError out of its block. The timer is set again only when it fires early, or must fire sooner."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self.now = self._loop.time
        self._scope = asyncio.timeout(None)
        self._timer: asyncio.TimerHandle | None = None
        self._at = self._timer_at = math.inf

    async def __aenter__(self) -> "Deadline":
        await self._scope.__aenter__()
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        await self._scope.__aexit__(kind, error, traceback)

    def move(self, at: float) -> None:
        self._at = at
        if at < self._timer_at:
            self._set_timer()

    def _set_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, self._timer_at = self._loop.call_at(self._at, self._fire), self._at

    def _fire(self) -> None:
        due, self._timer_at = self._at <= self._timer_at, math.inf
        self._scope.reschedule(0) if due else self.move(self._at)
