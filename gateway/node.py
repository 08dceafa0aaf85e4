"""Everything that one serving process keeps between requests."""

import asyncio
from typing import ClassVar

from django.conf import settings

from combos.router import Router
from combos.structured.judge import Schemas
from gateway.edge.sharing import SharedRuns
from gateway.ledger import Ledger
from gateway.memory import Memory
from gateway.shared import Shared
from gateway.snapshot import Snapshot
from gateway.sync import Sync
from providers.clock import Clock
from providers.transport import Transport

HOUR, DAY, MIB = 3600, 86_400, 2**20


class Node:
    """Made, used and stopped on the serving event loop."""

    current: ClassVar["Node | None"] = None

    def __init__(self, clock: Clock | None = None, transport: Transport | None = None) -> None:
        clock, changed = clock or Clock(), asyncio.Event()
        self.shared = shared = Shared(settings.REDIS_URL) if settings.REDIS_URL else None
        self.router = Router(transport or Transport(), clock, changed.set)
        self.ledger = Ledger(shared, clock)
        self.schemas = Schemas()
        self.shared_runs = SharedRuns()
        self.thoughts = Memory("thoughts", DAY, 32 * MIB, clock, shared, durable=True)
        self.responses = Memory("response", 30 * DAY, 16 * MIB, clock, shared, durable=True)
        self.pins = Memory("pin", HOUR, 4 * MIB, clock, shared, durable=False)
        self.sync = Sync(self.router.health, [self.thoughts, self.responses], changed)
        self.draining = False

    @property
    def snapshot(self) -> Snapshot:
        return self.sync.snapshot

    async def start(self) -> None:
        await self.sync.start()
        await self.ledger.start()
        Node.current = self

    async def stop(self) -> None:
        Node.current = None
        await self.ledger.stop()
        await self.sync.stop()
        await self.schemas.workers.close()
        await self.router.transport.close()
        if self.shared:
            await self.shared.close()
