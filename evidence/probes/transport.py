"""The httpx transport that limits a probe to one request."""

from collections.abc import AsyncIterator

import httpx

from providers.http.client import body_of
from providers.http.transport import ProviderTransport


class BudgetedTransport(httpx.AsyncBaseTransport):
    """Passes one request to the production transport, and counts and blocks any further one.

    Each has a pool of its own, so no connection is reused and nothing is resent after a stale one.
    """

    def __init__(self) -> None:
        self.requests = 0
        self.blocked = 0
        self._inner = ProviderTransport()
        self._body: _WatchedBody | None = None

    @property
    def read_to_end(self) -> bool:
        """Whether the body ended, as opposed to being cut or given up on."""
        return self._body is not None and self._body.ended

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        if self.requests:
            self.blocked += 1
            raise httpx.ConnectError("the probe's budget of one request is spent")
        self.requests += 1
        response = await self._inner.handle_async_request(request)
        self._body = _WatchedBody(response)
        return httpx.Response(response.status_code, headers=response.headers, stream=self._body)

    async def aclose(self) -> None:
        await self._inner.aclose()


class _WatchedBody(httpx.AsyncByteStream):
    def __init__(self, response: httpx.Response) -> None:
        self.ended = False
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in body_of(self._response):
            yield chunk
        self.ended = True

    async def aclose(self) -> None:
        await self._response.aclose()
