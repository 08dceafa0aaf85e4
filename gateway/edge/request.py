"""The Django request that the inference views are given, and through which their replies are sent."""

import asyncio
from collections.abc import Awaitable, Callable, MutableMapping
from functools import cached_property
from typing import Any

from django.http import HttpRequest

from gateway.pipeline.reply import Headers, Reply
from gateway.runtime.node import Node
from providers.wire.errors import Category, Problem

Scope = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[MutableMapping[str, Any]]]
Send = Callable[[MutableMapping[str, Any]], Awaitable[None]]

MAX_BODY_BYTES = 64 * 1024 * 1024
# Most requests are over sooner than this, and so never need a task to watch for their client leaving.
WATCH_AFTER_SECONDS = 0.1
DEFAULT_WRITE_TIMEOUT = 300.0


class InferenceRequest(HttpRequest):
    """A request whose body is read only when a view asks for it, after the key has been checked."""

    headers: dict[str, str]  # type: ignore[assignment]  # by lower-case name

    def __init__(self, scope: Scope, receive: Receive, send: Send, node: Node) -> None:
        self.node = node
        self.method, self.path, self.query = scope["method"], scope["path"], scope["query_string"]
        self.headers = {}
        headers = self.headers
        for raw_name, raw_value in scope["headers"]:
            name, value = raw_name.decode("latin-1"), raw_value.decode("latin-1")
            headers[name] = f"{headers[name]},{value}" if name in headers else value
        self.started = False
        self.write_timeout = DEFAULT_WRITE_TIMEOUT  # seconds until a client that does not read is dropped
        self._scope, self._receive, self._send = scope, receive, send
        self._transport: asyncio.Transport | None = scope.get("state", {}).get("transport")
        self._watch: asyncio.TimerHandle | asyncio.Task[None] | None = None
        self._gone = False

    @cached_property
    def META(self) -> dict[str, Any]:  # type: ignore[override]
        """What DRF's own authentication and throttle classes read."""
        meta = {f"HTTP_{name.upper().replace('-', '_')}": value for name, value in self.headers.items()}
        return meta | {
            "REMOTE_ADDR": (self._scope.get("client") or [""])[0],
            "QUERY_STRING": self.query.decode("latin-1"),
        }

    async def serve(self, view: Awaitable[Reply]) -> None:
        """Sends the view's reply. The view is cancelled if the client leaves."""
        try:
            reply = await view
        except asyncio.CancelledError:
            if not self._gone:
                raise
            return
        finally:
            if self._watch:
                self._watch.cancel()
        if not self.started:
            await self.start(reply.status, [*reply.headers, (b"content-length", b"%d" % len(reply.body))])
        ending = self._send({"type": "http.response.body", "body": reply.body})
        if self._transport and self._transport.get_write_buffer_size():
            self._drop_if_stuck(self._transport)
        await ending
        if self._transport and not self._transport.is_closing() and self._transport.get_write_buffer_size():
            self._drop_if_stuck(self._transport)

    async def read_body(self) -> bytes:
        if int(self.headers.get("content-length") or 0) > MAX_BODY_BYTES:
            raise _too_large()
        chunks, size = [], 0
        while True:
            message = await self._receive()
            if message["type"] == "http.disconnect":
                self._gone = True
                raise asyncio.CancelledError
            chunks.append(message["body"])
            size += len(message["body"])
            if size > MAX_BODY_BYTES:
                raise _too_large()
            if not message.get("more_body"):
                break
        task = asyncio.current_task(self.node.router.loop)
        assert task
        self._watch = self.node.router.loop.call_later(WATCH_AFTER_SECONDS, self._start_watching, task)
        return b"".join(chunks)

    def start(self, status: int, headers: Headers) -> Awaitable[None]:
        self.started = True
        return self._send({"type": "http.response.start", "status": status, "headers": headers})

    def write(self, data: bytes) -> Awaitable[None]:
        """Sends part of a stream. It waits if the client is slow to read."""
        return self._send({"type": "http.response.body", "body": data, "more_body": True})

    def drop(self) -> None:
        if self._transport:
            self._transport.abort()

    def _start_watching(self, view: "asyncio.Task[Any]") -> None:
        async def watch() -> None:
            while (await self._receive())["type"] != "http.disconnect":
                pass
            self._gone = True
            view.cancel()

        self._watch = asyncio.create_task(watch())

    def _drop_if_stuck(self, transport: asyncio.Transport) -> None:
        def check(unsent: int) -> None:
            if (left := transport.get_write_buffer_size()) == unsent:
                transport.abort()
            elif 0 < left < unsent:
                self._drop_if_stuck(transport)

        asyncio.get_running_loop().call_later(self.write_timeout, check, transport.get_write_buffer_size())


def _too_large() -> Problem:
    return Problem(Category.TOO_LARGE, f"The request body is larger than the limit of {MAX_BODY_BYTES >> 20} MiB.")
