"""Lets identical requests that are in flight together share one execution."""

import asyncio
from collections.abc import Coroutine, Hashable
from dataclasses import dataclass
from typing import Any


@dataclass
class _Run:
    task: asyncio.Task[Any]
    callers: int = 0


class SharedRuns:
    def __init__(self) -> None:
        self._runs: dict[Hashable, _Run] = {}

    def __contains__(self, identity: Hashable) -> bool:
        return identity in self._runs and not self._runs[identity].task.done()

    def __len__(self) -> int:
        return len(self._runs)

    def start(self, identity: Hashable, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        run = self._runs[identity] = _Run(asyncio.create_task(work))
        return run.task

    async def join(self, identity: Hashable) -> Any:
        """The execution's result. It is cancelled when the last of its callers is."""
        run = self._runs[identity]
        run.callers += 1
        try:
            return await asyncio.shield(run.task)
        finally:
            run.callers -= 1
            if not run.callers:
                run.task.cancel()
                if self._runs.get(identity) is run:
                    del self._runs[identity]
