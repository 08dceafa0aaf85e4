"""The httpx transport that carries every call to a provider. Its engine is aiohttp, for a fraction of the CPU.

It follows no redirects, keeps no cookies, has no cap on connections, and times out only while connecting.
"""

import asyncio
import errno
import time
from contextvars import ContextVar
from functools import lru_cache, partial
from typing import Any, cast
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

import aiohttp
import httpx
from aiohttp.connector import Connection
from yarl import URL

from providers.http.body import Body, Handler
from providers.http.demo import DemoTransport
from providers.http.headers import headers_of

CONNECT_SECONDS = 10
# Servers commonly close an idle connection after 5 s, and a request sent just then is lost.
IDLE_SECONDS = 3
# That shows within a round trip. A later reset came after the upstream had taken the request, and may be billed.
STALE_WITHIN_SECONDS = 0.5

_on_used_connection: ContextVar[bool] = ContextVar("on_used_connection")
_UNREACHED = aiohttp.ClientConnectorError, aiohttp.ClientHttpProxyError


class OutOfSockets(httpx.TransportError):
    """This process has no file descriptor left, which is no upstream's fault."""


class NoAnswer(httpx.ConnectError):
    """The upstream took the connection and then dropped it, which the request itself may have caused."""


class NoConnection(httpx.ConnectError):
    """Nothing took or refused the connection within CONNECT_SECONDS."""


class ProviderTransport(httpx.AsyncBaseTransport):
    """Sends requests. No response raises `httpx.ConnectError`, and a cut body `httpx.ReadError`.

    It belongs to the event loop that it is made on.
    """

    def __init__(self) -> None:
        self._pooled = _session(_Connector(limit=0, keepalive_timeout=IDLE_SECONDS))
        self._unpooled = _session(_Connector(limit=0, force_close=True))
        self._demo = DemoTransport()
        self._loop = asyncio.get_running_loop()

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        if request.url.scheme == "demo":
            return await self._demo.handle_async_request(request)
        sent = time.monotonic()
        try:
            try:
                return await _send(self._pooled, request, self._loop)
            except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError, aiohttp.ClientConnectionResetError):
                if not _on_used_connection.get() or time.monotonic() - sent > STALE_WITHIN_SECONDS:
                    raise
            # The upstream had just closed that idle connection. That is no fault, so it costs no attempt.
            return await _send(self._unpooled, request, self._loop)
        except (aiohttp.ClientError, OSError) as error:
            if getattr(error, "errno", None) in (errno.EMFILE, errno.ENFILE):
                raise OutOfSockets("the gateway has no file descriptors left") from None
            if isinstance(error, aiohttp.ConnectionTimeoutError):
                raise NoConnection(_describe(error)) from None
            unreached = isinstance(error, _UNREACHED)
            raise (httpx.ConnectError if unreached else NoAnswer)(_describe(error)) from None

    async def aclose(self) -> None:
        await self._pooled.close()
        await self._unpooled.close()


async def _send(
    session: aiohttp.ClientSession, request: httpx.Request, loop: asyncio.AbstractEventLoop
) -> httpx.Response:
    _on_used_connection.set(False)
    url, proxy = _route(str(request.url))
    headers = [(name.decode(), value.decode()) for name, value in request.headers.raw]
    body = b"".join(stream) if isinstance(stream := request.stream, httpx.ByteStream) else await request.aread()
    response = await session.request(
        request.method, url, headers=headers, data=body or None, proxy=proxy, allow_redirects=False
    )
    # aiohttp inflates the body, so httpx must not.
    fields = headers_of(response.raw_headers, omit=b"content-encoding")
    return httpx.Response(response.status, headers=fields, stream=Body(response, loop))


class _Connector(aiohttp.TCPConnector):
    """Notes whether a request goes out on a connection that an earlier one used."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._factory = partial(Handler, loop=asyncio.get_running_loop())  # type: ignore[assignment]

    async def connect(self, *args: Any, **kwargs: Any) -> Connection:
        connection = await super().connect(*args, **kwargs)
        handler = cast(Handler, connection.protocol)
        _on_used_connection.set(handler.is_used)
        handler.is_used = True
        return connection


def _session(connector: aiohttp.BaseConnector) -> aiohttp.ClientSession:
    timeout = aiohttp.ClientTimeout(total=None, connect=CONNECT_SECONDS)  # with DNS, a proxy's CONNECT and TLS
    return aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar(), timeout=timeout)


@lru_cache(maxsize=4096)
def _route(address: str) -> tuple[URL, str | None]:
    """The URL in aiohttp's form, and the proxy that the environment names for it."""
    url = URL(address, encoded=True)  # byte for byte, since a signature may cover it
    # aiohttp's own `trust_env` would read ~/.netrc, in a thread, for every request.
    proxies = getproxies_environment()
    proxy = None if proxy_bypass_environment(url.host_port_subcomponent, proxies) else proxies.get(url.scheme)
    return url, proxy if proxy is None or "://" in proxy else f"http://{proxy}"


def _describe(error: Exception) -> str:
    match error:
        case aiohttp.ClientHttpProxyError(status=status):  # its text would show the proxy's password
            return f"the proxy answered {status}"
        case aiohttp.ClientResponseError():
            return "the answer is not HTTP"
        case aiohttp.ConnectionTimeoutError():
            return f"no connection within {CONNECT_SECONDS} s"
        case aiohttp.ClientConnectorCertificateError(certificate_error=cause):
            return str(cause)
        case aiohttp.ClientConnectorError(os_error=ConnectionRefusedError()):
            return "the connection was refused"
        case aiohttp.ClientConnectorError(os_error=cause):
            return cause.strerror or type(cause).__name__
    return "the connection closed before any answer"
