"""Processes for validations that could take long. The validator holds the GIL, so a thread would not do."""

import asyncio
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from contextlib import suppress

import msgspec

from combos.checks import schema_validator
from combos.checks.schema_validator import SECONDS, BadSchema, Violation

MAX_WORKERS = 16
# A check takes about a millisecond. One that has had a turn for this long is a costly one, and others go around it.
TURN_SECONDS = 0.25
IDLE_SECONDS = 60
_read_answer = msgspec.json.Decoder(tuple[str | None, Violation | None]).decode


class Workers:
    """A pool of validator processes. They start on demand, so a gateway that sees only plain schemas has none."""

    def __init__(self) -> None:
        self._idle: dict[Process, asyncio.TimerHandle] = {}
        self._slots = asyncio.Semaphore(MAX_WORKERS)
        self._turn = asyncio.Lock()

    async def check(self, schema: bytes, text: str | None) -> Violation | None:
        """Validates the text in a worker. With no text, it only compiles the schema."""
        async with self._turn:
            await self._slots.acquire()
            asking = asyncio.create_task(self._ask(msgspec.json.encode((msgspec.Raw(schema), text)) + b"\n"))
            asking.add_done_callback(lambda _: self._slots.release())
            await asyncio.wait([asking], timeout=TURN_SECONDS)
        if not (answer := await asking):
            raise BadSchema(f"checking it takes more than the limit of {SECONDS} s, or too much memory")
        schema_error, violation = _read_answer(answer)
        if schema_error:
            raise BadSchema(schema_error)
        return violation

    async def close(self) -> None:
        for worker in list(self._idle):
            self._retire(worker)
            await worker.wait()

    async def _ask(self, question: bytes) -> bytes:
        """Sends a question to a worker and returns its answer, which is empty if the worker died."""
        worker, answer = await self._worker(), b""
        assert worker.stdin and worker.stdout
        try:
            worker.stdin.write(question)
            answer = await worker.stdout.readline()
        finally:
            if answer:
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
