"""Processes for validations that could take long. The validator holds the GIL, so a thread would not do."""

import asyncio
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from contextlib import suppress

import msgspec

from combos.checks import schema_validator
from combos.checks.schema_validator import SECONDS, BadSchema, Violation
from providers.wire.errors import Category, Problem

MAX_WORKERS = 8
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
        self._slots = asyncio.Semaphore(MAX_WORKERS)
        self._turn = asyncio.Lock()

    async def check(self, schema: bytes, text: str | None) -> Violation | None:
        """Validates the text in a worker. With no text, it only compiles the schema."""
        try:
            async with asyncio.timeout(WAIT_SECONDS) as waiting, self._turn:
                await self._slots.acquire()
                waiting.reschedule(None)
                asking = asyncio.create_task(self._ask(msgspec.json.encode((msgspec.Raw(schema), text)) + b"\n"))
                asking.add_done_callback(lambda _: self._slots.release())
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
        for worker in list(self._idle):
            self._retire(worker)
            await worker.wait()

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
