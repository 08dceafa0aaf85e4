"""ASGI middleware in front of the admin and the API. It checks the host, and limits body size and concurrency.

Django's own handler would spool a body of any size, and start a thread for every request.
"""

import asyncio
from collections.abc import Awaitable, Callable, MutableMapping
from contextlib import ExitStack
from functools import cache
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Any

from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django.conf import settings
from django.db import connections
from django.http.request import split_domain_port

from gateway.edge.request import Receive, Scope, Send
from gateway.pipeline.reply import Reply

MAX_BODY_BYTES = 2 * 2**20
VIEWS_AT_ONCE = 5  # fewer than the pool has connections, so that the log and the set-up always get one
Message = MutableMapping[str, Any]


class AdminGuard:
    def __init__(self, django: Callable[..., Awaitable[None]]) -> None:
        self._django = django

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = {name: value.decode("latin-1") for name, value in scope["headers"]}
        if not _is_ours(headers.get(b"host", "localhost")):
            return await _refuse(send, 400, "This host name is not known here. Give it in TURNOUT_PUBLIC_URL.")
        body = await _read(receive, int(headers.get(b"content-length", 0)))
        if body is None:
            return await _refuse(send, 413, f"The request body is larger than the limit of {MAX_BODY_BYTES >> 20} MiB.")
        if settings.BEHIND_PROXY and (caller := _forwarded_for(scope["client"][0], headers)):
            scope["client"] = (str(caller), 0)

        async def replay() -> Message:
            return body.pop(0) if body else await receive()

        return await self._in_turn(scope, replay, send)

    async def _in_turn(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Runs the view in one of the few slots. The slot and its database connection are freed at the headers."""
        turns = _turns(asyncio.get_running_loop())
        close_connections = sync_to_async(connections.close_all)

        async def answer(message: Message) -> None:
            if message["type"] == "http.response.start":
                await close_connections()
                turn.close()
            await send(message)

        await turns.acquire()
        with ExitStack() as turn:
            turn.callback(turns.release)
            async with ThreadSensitiveContext():  # the thread in which Django runs this request
                try:
                    await self._django(scope, receive, answer)
                except Exception:  # when a streamed answer fails, Django keeps its connection out of the pool
                    await close_connections()
                    raise


@cache
def _turns(_: asyncio.AbstractEventLoop) -> asyncio.Semaphore:
    return asyncio.Semaphore(VIEWS_AT_ONCE)


def _is_ours(host: str) -> bool:
    """Whether to answer to this host. Any other name in public DNS could be a stranger's, used for DNS rebinding."""
    name, _ = split_domain_port(host)
    is_local = "." not in name or name.endswith(".localhost")
    return is_local or name == settings.PUBLIC_HOST or _address(name.strip("[]")) is not None


def _forwarded_for(peer: str, headers: dict[bytes, str]) -> IPv4Address | IPv6Address | None:
    """The caller's address, from the last entry of X-Forwarded-For. The caller could have forged the others."""
    return None if ip_address(peer).is_global else _address(headers.get(b"x-forwarded-for", "").rpartition(",")[2])


def _address(text: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(text.strip().partition("%")[0])
    except ValueError:
        return None


async def _read(receive: Receive, announced: int) -> list[Message] | None:
    """The messages to hand on, or None if the body is too large."""
    body = bytearray()
    while max(announced, len(body)) <= MAX_BODY_BYTES:
        message = await receive()
        body += message.get("body", b"")
        if not message.get("more_body") and len(body) <= MAX_BODY_BYTES:
            return [{**message, "body": bytes(body)}]
    return None


async def _refuse(send: Send, status: int, detail: str) -> None:
    reply = Reply.json({"detail": detail}, status)
    await send({"type": "http.response.start", "status": status, "headers": reply.headers})
    await send({"type": "http.response.body", "body": reply.body})
