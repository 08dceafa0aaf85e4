"""Limits that hold across processes.

Each process keeps its own counts, as it would alone, and Redis holds a copy of every process's. So nothing is lost
when Redis is, an answer that never comes leaves nothing in doubt, and an empty Redis is whole again within a heartbeat.
One call is under way at a time, and carries every request and settlement that has come up since the last.
"""

import asyncio
import logging
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import msgspec

from gateway.limits import window
from gateway.limits.claims import Claim, Question, add_up
from gateway.limits.demand import Ask
from gateway.limits.local import BudgetHeld, Limits, Ticket, refusal, too_soon
from gateway.limits.spend import period_starts
from gateway.shared import Shared, SharedDown
from gateway.snapshot import Key
from providers.clock import Clock
from providers.wire.errors import Problem

HEARTBEAT_SECONDS = 1.0
SETTLING_SECONDS = 0.1
LINGER_SECONDS = 120  # a silent process's claim outlives its window, and the others' next reading of the database
_encode = msgspec.json.Encoder().encode
logger = logging.getLogger(__name__)


@dataclass(slots=True)
class _Waiter:
    key: Key
    ask: Ask
    answer: asyncio.Future[Ticket | Problem]


class Cluster:
    def __init__(self, limits: Limits, shared: Shared, clock: Clock) -> None:
        self.alone = False  # Redis did not answer the last call
        self.watchful = False  # call even while idle, so as to know of an outage before the next request
        self._limits, self._shared, self._clock = limits, shared, clock
        self._script = shared.redis.register_script(files(__package__).joinpath("admit.lua").read_text())
        self._process = secrets.token_hex(8)
        self._waiting: dict[str, list[_Waiter]] = {}
        self._changed: set[str] = set()
        self._last_used: dict[str, float] = {}
        self._wake, self._one_call = asyncio.Event(), asyncio.Lock()

    def start(self) -> None:
        self._tasks = [asyncio.create_task(self._keep_calling()), asyncio.create_task(self._keep_beating())]

    async def stop(self) -> None:
        async with self._one_call:
            for task in self._tasks:
                task.cancel()
        await self.call()
        self._go_alone({})

    async def admit(self, key: Key, ask: Ask) -> Ticket:
        """A client's next request can get here before Redis has heard that its last one, in another process, ended."""
        try:
            return await self._ask(key, ask)
        except BudgetHeld:
            if self._limits.uses[key.name].in_flight:
                raise
        await asyncio.sleep(SETTLING_SECONDS)
        return await self._ask(key, ask)

    async def _ask(self, key: Key, ask: Ask) -> Ticket:
        self._last_used[key.name] = now = self._clock.now()
        if self.alone:  # only the heartbeat waits to see whether Redis is back
            return self._limits.admit(key, ask, now)
        waiter = _Waiter(key, ask, asyncio.get_running_loop().create_future())
        self._waiting.setdefault(key.name, []).append(waiter)
        self._wake.set()
        try:
            answer = await waiter.answer
        except asyncio.CancelledError:
            if not waiter.answer.cancelled() and isinstance(ticket := waiter.answer.result(), Ticket):
                self._limits.release(ticket, 0, self._clock.now())
                self.announce([key.name])
            raise
        if isinstance(answer, Problem):
            raise answer
        return answer

    def announce(self, keys: Iterable[str]) -> None:
        """These keys' counts have changed."""
        for key in keys:
            self._last_used[key] = self._clock.now()
            if not self.alone:
                self._changed.add(key)
                self._wake.set()

    async def call(self) -> None:
        async with self._one_call:
            now, waiting, changed = self._clock.now(), self._waiting, self._changed
            self._waiting, self._changed = {}, set()
            try:
                answers = await self._send(waiting, changed, now)
                for waiters, (verdicts, claims) in zip(waiting.values(), answers, strict=True):
                    self._answer(waiters, verdicts, claims, now)
            except Exception as error:
                if not isinstance(error, SharedDown):
                    logger.exception("Limits cannot be shared. This process goes on alone.")
                self._go_alone(waiting)
            else:
                if self.alone:  # more may have been admitted during the call
                    self.alone = False
                    self._changed.update(self._last_used)
                    self._wake.set()

    async def _keep_calling(self) -> None:
        while True:
            await self._wake.wait()
            self._wake.clear()
            await self.call()

    async def _keep_beating(self) -> None:
        """Renews the leases, so that a hold lasts exactly as long as its request or its process."""
        while True:
            await asyncio.sleep(HEARTBEAT_SECONDS)
            limits, idle_since = self._limits, self._clock.now() - window.SECONDS
            for key, used in list(self._last_used.items()):
                if used < idle_since and not limits.uses[key].in_flight and not limits.spend.unsaved(key):
                    del self._last_used[key]
            if self._last_used or self.alone or self.watchful:
                self._changed.update(self._last_used)
                self._wake.set()

    async def _send(self, waiting: dict[str, list[_Waiter]], changed: set[str], now: float) -> Any:
        questions = [(name, b"") for name in changed - waiting.keys()]
        for name, waiters in waiting.items():
            questions.append((name, _encode(Question.of(waiters[-1].key, [waiter.ask for waiter in waiters], now))))
        hashes = [f"turnout:limits:{name}" for name, _ in questions]
        arguments: list[Any] = [self._process, now, window.SECONDS, LINGER_SECONDS]
        for name, question in questions:
            arguments += (_encode(Claim.of(self._limits, name, now)), question)
        return await self._shared.run(lambda _: self._script(hashes, arguments))

    def _answer(self, waiters: list[_Waiter], verdicts: list[int], claims: list[bytes], now: float) -> None:
        key = waiters[-1].key  # the newest, if it was edited while they waited
        everyone = add_up(claims, period_starts(now)[key.budget_period], now) if claims else None
        for waiter, admitted in zip(waiters, verdicts, strict=True):
            if waiter.answer.cancelled():
                self.announce([key.name])
            elif admitted:
                waiter.answer.set_result(self._limits.grant(key, waiter.ask, now))
            else:
                problem = refusal(key, waiter.ask, *everyone, now) if everyone else None
                waiter.answer.set_result(problem or too_soon("This key is at its limit."))

    def _go_alone(self, sent: dict[str, list[_Waiter]]) -> None:
        self.alone, unsent, self._waiting = True, self._waiting, {}
        for waiters in (*sent.values(), *unsent.values()):
            for waiter in waiters:
                if not waiter.answer.done():
                    try:
                        waiter.answer.set_result(self._limits.admit(waiter.key, waiter.ask, self._clock.now()))
                    except Problem as problem:
                        waiter.answer.set_result(problem)
