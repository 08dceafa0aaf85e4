"""Lets identical requests that are in flight together share one execution."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")


@dataclass
class _Run:
    task: asyncio.Task[Any]
    callers: int = 0


class Deduplicator:
    def __init__(self) -> None:
        self._runs: dict[Hashable, _Run] = {}

    def __len__(self) -> int:
        return len(self._runs)

    @contextmanager
    def join(
        self, identity: Hashable, work: Callable[[], Coroutine[Any, Any, T]]
    ) -> Iterator[tuple[asyncio.Task[T], bool]]:
        """Yields the shared task, and whether this caller began it. It is cancelled when its last caller leaves."""
        run = self._runs.get(identity)
        if run is None or run.task.done():
            run = self._runs[identity] = _Run(asyncio.create_task(work()))
        run.callers += 1
        try:
            yield run.task, run.callers == 1
        finally:
            run.callers -= 1
            if not run.callers:
                run.task.cancel()
                if self._runs.get(identity) is run:
                    del self._runs[identity]
