"""The client's side of a stream: headers at the commit, keep-alives through any silence, and a clear end."""

import asyncio
from collections.abc import Awaitable
from typing import Protocol

from django.conf import settings

from gateway.edge.books import Books
from gateway.edge.reply import Headers, Reply, attempt_headers, header
from providers.attempt import Attempt, Send
from providers.wire.errors import Problem
from providers.wire.protocol import Frame, Outlet
from providers.wire.sse import escape_line_breaks

_NO_BUFFERING = [(b"cache-control", b"no-cache"), (b"x-accel-buffering", b"no")]


class Sink(Protocol):
    """Where a reply goes: a client's socket, or the admin's playground."""

    started: bool
    patience: float

    def start(self, status: int, headers: Headers) -> Awaitable[None]: ...

    def write(self, data: bytes) -> Awaitable[None]: ...

    def drop(self) -> None: ...


class Stream:
    def __init__(self, sink: Sink, outlet: Outlet, books: Books) -> None:
        self.outlet = outlet
        self._sink, self._books = sink, books
        self._loop = asyncio.get_running_loop()
        self._interval: float = settings.KEEPALIVE_SECONDS
        self._last_write = self._loop.time()
        self._attempt: Attempt | None = None
        self._keepalive: asyncio.TimerHandle | asyncio.Task[None] = self._loop.call_later(self._interval, self._check)

    def commit(self, attempt: Attempt) -> Send:
        self._attempt = attempt
        return self._send

    def stop(self) -> None:
        self._keepalive.cancel()

    def finish(self, attempt: Attempt) -> Reply:
        """What was held for the verdict: the terminal at least, and with `delivery: whole` everything."""
        self._attempt = attempt
        return self._last(self.outlet.write(attempt.reader.frames) + self.outlet.close())

    def fail(self, problem: Problem) -> Reply:
        return self._last(self.outlet.fail(problem))

    def _last(self, data: bytes) -> Reply:
        return Reply(200, [] if self._sink.started else self._headers(), escape_line_breaks(data))

    def _send(self, frames: list[Frame]) -> Awaitable[None]:
        return self._write(self.outlet.write(frames))

    def _write(self, data: bytes) -> Awaitable[None]:
        self._last_write = self._loop.time()
        data = escape_line_breaks(data)
        return self._sink.write(data) if self._sink.started else self._start_with(data)

    async def _start_with(self, data: bytes) -> None:
        await self._sink.start(200, [*self._headers(), header("x-request-id", self._books.record.request_id)])
        await self._sink.write(data)

    def _headers(self) -> Headers:
        known = attempt_headers(self._attempt, len(self._books.tries)) if self._attempt else ()
        return [(b"content-type", self.outlet.media_type.encode()), *_NO_BUFFERING, *known]

    def _check(self) -> None:
        due = self._last_write + self._interval - self._loop.time()
        if due > 0.01:
            self._keepalive = self._loop.call_later(due, self._check)
        else:
            self._keepalive = self._loop.create_task(self._keep_alive())

    async def _keep_alive(self) -> None:
        await self._write(self.outlet.keepalive())
        self._check()
