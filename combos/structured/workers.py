"""Processes for validations that could take long. The validator holds the GIL, so a thread would not do."""

import asyncio
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from contextlib import suppress

import msgspec

from combos.structured import validator
from combos.structured.validator import SECONDS, BadSchema, Fault

MAX_WORKERS, MAX_IDLE = 16, 2
_read_answer = msgspec.json.Decoder(tuple[str | None, Fault | None]).decode


class Workers:
    """They start on demand, so a gateway that sees only plain schemas has none."""

    def __init__(self) -> None:
        self._idle: list[Process] = []
        self._slots = asyncio.Semaphore(MAX_WORKERS)

    async def check(self, schema: bytes, text: str | None) -> Fault | None:
        """With no text, only compiles the schema."""
        async with self._slots:
            worker = await self._worker()
            assert worker.stdin and worker.stdout
            answer = b""
            try:
                worker.stdin.write(msgspec.json.encode((msgspec.Raw(schema), text)) + b"\n")
                answer = await worker.stdout.readline()
            finally:
                if answer and len(self._idle) < MAX_IDLE:
                    self._idle.append(worker)
                else:
                    _end(worker)
        if not answer:
            raise BadSchema(f"checking it takes more than the limit of {SECONDS} s, or too much memory")
        schema_error, fault = _read_answer(answer)
        if schema_error:
            raise BadSchema(schema_error)
        return fault

    async def close(self) -> None:
        while self._idle:
            _end(worker := self._idle.pop())
            await worker.wait()

    async def _worker(self) -> Process:
        while self._idle:
            if (worker := self._idle.pop()).returncode is None:
                return worker
        command = (sys.executable, "-P", validator.__file__)
        return await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, limit=2**27)


def _end(worker: Process) -> None:
    with suppress(ProcessLookupError):
        worker.kill()
