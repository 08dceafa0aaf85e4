"""HTTP to upstreams: no redirects, no cookies, no cap on connections, and no timeout but the one for connecting."""

import errno
import time
import weakref
from collections.abc import Mapping
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, Protocol
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

import aiohttp
from aiohttp.connector import Connection
from yarl import URL

from providers import demo

CONNECT_SECONDS = 10
# Servers commonly close an idle connection after 5 s, and a request sent just then is lost.
IDLE_SECONDS = 3
# That shows within a round trip. A later reset came after the upstream had taken the request, and may be billed.
STALE_WITHIN_SECONDS = 0.5

_on_used_connection: ContextVar[bool] = ContextVar("on_used_connection")


class Unreachable(Exception):
    """No response came."""


class Cut(Exception):
    """The response's body broke off."""


class OutOfSockets(Exception):
    """This process has no file descriptor left, which is no upstream's fault."""


class Response(Protocol):
    status: int
    url: URL

    @property
    def headers(self) -> Mapping[str, str]: ...

    async def read(self) -> bytes:
        """Whatever has arrived, as soon as anything has. Empty at the end."""

    def close(self) -> None: ...


class Transport:
    """Belongs to the event loop that it is made on."""

    def __init__(self) -> None:
        self._pooled = _session(_Connector(limit=0, keepalive_timeout=IDLE_SECONDS))
        self._unpooled = _session(_Connector(limit=0, force_close=True))

    async def open(self, url: URL, headers: Mapping[str, str], body: bytes | None) -> Response:
        """POST, or GET when there is no body. Returns when the response's headers have come."""
        if url.scheme == "demo":
            return demo.respond(url, body)
        sent = time.monotonic()
        try:
            try:
                return await self.send(self._pooled, url, headers, body)
            except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError, aiohttp.ClientConnectionResetError):
                if not _on_used_connection.get() or time.monotonic() - sent > STALE_WITHIN_SECONDS:
                    raise
            # The upstream had just closed that idle connection. That is no fault, so it costs no attempt.
            return await self.send(self._unpooled, url, headers, body)
        except (aiohttp.ClientError, OSError) as error:
            if getattr(error, "errno", None) in (errno.EMFILE, errno.ENFILE):
                raise OutOfSockets from None
            raise Unreachable(_describe(error)) from None

    async def send(
        self, session: aiohttp.ClientSession, url: URL, headers: Mapping[str, str], body: bytes | None
    ) -> Response:
        """Every request that leaves the process passes here."""
        _on_used_connection.set(False)
        method, proxy = "GET" if body is None else "POST", _proxy_for(url.scheme, url.host_port_subcomponent)
        response = await session.request(method, url, headers=headers, data=body, proxy=proxy, allow_redirects=False)
        return _Response(response)

    async def close(self) -> None:
        await self._pooled.close()
        await self._unpooled.close()


class _Connector(aiohttp.TCPConnector):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._used: weakref.WeakSet[object] = weakref.WeakSet()

    async def connect(self, *args: Any, **kwargs: Any) -> Connection:
        connection = await super().connect(*args, **kwargs)
        if connection.protocol in self._used:
            _on_used_connection.set(True)
        else:
            self._used.add(connection.protocol)
        return connection


class _Response:
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self.status, self.url, self.headers = response.status, response.url, response.headers
        self._response, self._body = response, response.content

    async def read(self) -> bytes:
        try:
            return await self._body.readany()
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, RuntimeError) as error:
            # aiohttp raises before it hands over what it has buffered, and that may hold the reply's terminal.
            if rest := self._body._read_nowait(-1):
                return rest
            raise Cut("the connection closed in the middle of the reply") from error

    def close(self) -> None:
        """A connection whose response was read to its end is back in the pool already."""
        self._response.close()


def _session(connector: aiohttp.BaseConnector) -> aiohttp.ClientSession:
    timeout = aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS)
    return aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar(), timeout=timeout)


@lru_cache(maxsize=4096)
def _proxy_for(scheme: str, host: str) -> str | None:
    """aiohttp's own `trust_env` would read ~/.netrc, in a thread, for every request."""
    proxies = getproxies_environment()
    proxy = None if proxy_bypass_environment(host, proxies) else proxies.get(scheme)
    return proxy if proxy is None or "://" in proxy else f"http://{proxy}"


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
