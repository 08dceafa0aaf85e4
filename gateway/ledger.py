"""Admits each request against its key's limits, and settles and logs it when it is over."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass

from evidence.log.writer import LogWriter
from evidence.records import RequestRecord
from gateway.shared import Shared
from gateway.snapshot import Key
from providers.clock import Clock
from providers.upstream import Upstream


@dataclass
class Demand:
    """What a request could use."""

    input_tokens: int  # an estimate
    max_output_tokens: int | None  # the request's own limit; 0 for embeddings
    upstreams: Sequence[Upstream]  # all priced, if the key has a budget
    choices: int = 1
    billed_attempts: int = 1  # more with reask


class Ticket:
    pass


class Ledger:
    def __init__(self, shared: Shared | None, clock: Clock) -> None:
        self.log = LogWriter()
        self._one_step = asyncio.Lock()

    async def start(self) -> None:
        self._task = asyncio.create_task(self._keep_saving())

    async def stop(self) -> None:
        self._task.cancel()
        try:
            await self.flush()
        finally:
            await self.log.close()

    async def _keep_saving(self) -> None:
        while True:
            await asyncio.sleep(0.25)
            try:
                await self.flush()
            except Exception as error:
                logging.getLogger(__name__).warning("The request log cannot be written: %s", error)

    async def flush(self) -> None:
        """Returns when all that was settled is in the database."""
        for _ in self.log.unsaved:
            async with self._one_step, self.log.saving():
                pass

    async def admit(self, key: Key, demand: Demand | None) -> Ticket | None:
        """Raises a Problem. With no demand, only the request itself is counted."""
        return None

    def settle(self, ticket: Ticket | None, record: RequestRecord) -> None:
        """Called once for each authenticated request, admitted or not, and even while it is being cancelled."""
        self.log.add(record)
