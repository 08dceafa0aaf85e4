"""Processes for validations that could take long. The validator holds the GIL, so a thread would not do."""

import asyncio
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections import defaultdict
from contextlib import AsyncExitStack, suppress

import msgspec

from combos.checks import schema_validator
from combos.checks.schema_validator import SECONDS, BadSchema, Violation
from providers.wire.errors import Category, Problem

MAX_WORKERS = 8
WORKERS_PER_KEY = 2
# A check takes about a millisecond. One that has had a turn for this long is a costly one, and others go around it.
TURN_SECONDS = 0.25
WAIT_SECONDS = 30
IDLE_SECONDS = 60
Answer = tuple[str | None, Violation | None, bool]
_read_answer = msgspec.json.Decoder(Answer).decode


class Workers:
    """A pool of validator processes. They start on demand, so a gateway that sees only plain schemas has none."""

    def __init__(self) -> None:
        self._idle: dict[Process, asyncio.TimerHandle] = {}
        self._asking: set[asyncio.Task[Answer | None]] = set()
        self._slots = asyncio.Semaphore(MAX_WORKERS)
        self._shares: dict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(WORKERS_PER_KEY))
        self._turn = asyncio.Lock()

    async def check(self, schema: bytes, text: str | None, key: str) -> Violation | None:
        """Validates the text in a worker, within the key's share of them. With no text, it compiles the schema."""
        try:
            async with asyncio.timeout(WAIT_SECONDS) as waiting, AsyncExitStack() as held:
                await held.enter_async_context(self._shares[key])
                async with self._turn:
                    await held.enter_async_context(self._slots)
                    waiting.reschedule(None)
                    question = msgspec.json.encode((msgspec.Raw(schema), text)) + b"\n"
                    asking = asyncio.create_task(self._ask_holding(held.pop_all(), question))
                    self._asking.add(asking)
                    asking.add_done_callback(self._asking.discard)
                    await asyncio.wait([asking], timeout=TURN_SECONDS)
        except TimeoutError:
            raise Problem(Category.GATEWAY_UNAVAILABLE, "Too many costly schemas are being checked.") from None
        if not (answer := await asking):
            raise BadSchema(f"checking it takes more than the limit of {SECONDS} s, or too much memory")
        schema_error, violation, _ = answer
        if schema_error:
            raise BadSchema(schema_error)
        return violation

    async def close(self) -> None:
        for asking in self._asking:
            asking.cancel()
        await asyncio.gather(*self._asking, return_exceptions=True)
        for worker in list(self._idle):
            self._retire(worker)
            await worker.wait()

    async def _ask_holding(self, held: AsyncExitStack, question: bytes) -> Answer | None:
        """Asks a worker, and keeps the key's share and the slot until it is done, even if the request has gone."""
        async with held:
            return await self._ask(question)

    async def _ask(self, question: bytes) -> Answer | None:
        """Sends a question to a worker and returns its answer, or None if the worker died."""
        worker, answer = await self._worker(), None
        assert worker.stdin and worker.stdout
        try:
            worker.stdin.write(question)
            if line := await worker.stdout.readline():
                answer = _read_answer(line)
        finally:
            if answer and not answer[2]:
                self._idle[worker] = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._retire, worker)
            else:
                self._retire(worker)
                await worker.wait()
        return answer

    async def _worker(self) -> Process:
        while self._idle:
            worker, retirement = self._idle.popitem()
            retirement.cancel()
            if worker.returncode is None:
                return worker
        command = (sys.executable, "-P", schema_validator.__file__)
        return await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, limit=2**27)

    def _retire(self, worker: Process) -> None:
        if retirement := self._idle.pop(worker, None):
            retirement.cancel()
        with suppress(ProcessLookupError):
            worker.kill()
