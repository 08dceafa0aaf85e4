"""Admits each request against its key's limits, and settles and logs it when it is over."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress

from evidence.log.batch import Batch
from evidence.log.spool import store_what_was_set_aside
from evidence.log.writer import LogWriter
from evidence.records import AttemptRecord, RequestRecord
from gateway.limits.cluster import Cluster
from gateway.limits.demand import Ask, Demand
from gateway.limits.local import Limits, Ticket
from gateway.limits.spend import Readings, Spend, SpendReader
from gateway.metrics.recorder import Recorder
from gateway.shared import Shared
from gateway.snapshot import Key
from providers.clock import Clock

__all__ = ["Demand", "Ledger", "Ticket"]

SAVE_SECONDS = 0.25
LAST_SAVE_SECONDS = 5
_UNLIMITED = Ticket()
logger = logging.getLogger(__name__)


class Ledger:
    def __init__(self, shared: Shared | None, clock: Clock) -> None:
        self.log = LogWriter()
        self.limits = Limits(Spend(self.log))
        self.cluster = Cluster(self.limits, shared, clock) if shared else None
        self.metrics = Recorder(self.log)
        self._clock, self._reader = clock, SpendReader()
        self._budgets_asked: set[str] = set()
        self._one_save = asyncio.Lock()

    async def start(self) -> None:
        await self.log.query(store_what_was_set_aside)
        now = self._clock.now()
        self.limits.spend.absorb(Batch(), await self.log.query(lambda: self._reader.read_all(now)), now)
        self._saver = asyncio.create_task(self._keep_saving())
        self.metrics.start()
        if self.cluster:
            self.cluster.start()

    async def stop(self) -> None:
        self._saver.cancel()
        with suppress(Exception):  # closing the log sets aside whatever is left
            async with asyncio.timeout(LAST_SAVE_SECONDS):
                await self.flush()
        self.log.close()
        self.metrics.stop()
        if self.cluster:
            await self.cluster.stop()

    async def flush(self) -> None:
        """Returns when all that was settled is in the database, in Redis and in the metrics."""
        await self._save()
        if self.log.queued:
            await self._save()
        if self.cluster:
            await self.cluster.call()
        self.metrics.publish()

    async def admit(self, key: Key, demand: Demand | None) -> Ticket | None:
        """Raises a Problem. With no demand, only the request itself is counted."""
        if demand is None:
            if key.requests_per_minute:
                self._release(await self._admit(key, Ask()))
            return None
        limited = key.requests_per_minute or key.tokens_per_minute or key.budget_usd is not None
        ticket = await self._admit(key, demand.ask(key)) if limited else _UNLIMITED
        self.metrics.in_flight += 1
        return ticket

    def settle(self, ticket: Ticket | None, record: RequestRecord) -> None:
        """Called once for each authenticated request, admitted or not, and even while it is being cancelled."""
        if ticket is not None:
            self.metrics.in_flight -= 1
            if ticket is not _UNLIMITED:
                self._release(ticket, record.attempts)
        self.log.add(record)  # with no await since the release, its cost takes the place of its hold at once
        self.metrics.add(record)

    async def _admit(self, key: Key, ask: Ask) -> Ticket:
        if ask.usd is not None:
            self._budgets_asked.add(key.name)
        return await self.cluster.admit(key, ask) if self.cluster else self.limits.admit(key, ask, self._clock.now())

    def _release(self, ticket: Ticket, attempts: Sequence[AttemptRecord] = ()) -> None:
        tokens, cost_usd = 0, 0.0
        for attempt in attempts:
            tokens += attempt.usage.all_input + attempt.usage.all_output
            cost_usd += attempt.cost_usd or 0.0
        self.limits.release(ticket, tokens, self._clock.now(), cost_usd)
        if self.cluster and (ticket.ask.tokens or ticket.ask.usd is not None):
            self.cluster.announce([ticket.key])

    async def _keep_saving(self) -> None:
        failing = False
        while True:
            await asyncio.sleep(SAVE_SECONDS)
            try:
                await self._save()
            except Exception as error:
                if not failing:
                    logger.warning("The request log cannot be written, and waits in memory: %s", error)
                failing = True
            else:
                if failing:
                    logger.warning("The request log is being written again. Rows dropped: %d.", self.log.dropped)
                failing = False

    async def _save(self) -> None:
        async with self._one_save, self.log.saving() as batch:
            in_use, self._budgets_asked = self._budgets_asked | batch.spend.keys(), set()
            now = self._clock.now()
            readings: Readings = {}
            cut_off = self.cluster is not None and self.cluster.alone
            try:
                readings = await self.log.query(lambda: self._reader.read(in_use, now, cut_off=cut_off))
            finally:
                self.limits.spend.absorb(batch, readings, now)
                if self.cluster:
                    self.cluster.watchful = bool(self._reader.budgets)
                    self.cluster.announce(key for key in batch.spend if key in self._reader.budgets)
