"""The production transport, with a budget of one inference request."""

from collections.abc import Mapping

import aiohttp
from yarl import URL

from providers.transport import Response, Transport, Unreachable


class BudgetedTransport(Transport):
    """Each variant gets a new one. So no connection is reused, and the resend after a stale one is never wanted."""

    def __init__(self) -> None:
        super().__init__()
        self.requests = 0
        self.blocked = 0
        self.response: _Watched | None = None

    @property
    def read_to_end(self) -> bool:
        return self.response is not None and self.response.ended

    async def open(self, url: URL, headers: Mapping[str, str], body: bytes | None) -> Response:
        if url.scheme == "demo":  # answered in this process, without passing `send`
            self._spend()
        self.response = _Watched(await super().open(url, headers, body))
        return self.response

    async def send(
        self, session: aiohttp.ClientSession, url: URL, headers: Mapping[str, str], body: bytes | None
    ) -> Response:
        self._spend()
        return await super().send(session, url, headers, body)

    def _spend(self) -> None:
        if self.requests:
            self.blocked += 1
            raise Unreachable("the probe's budget of one request is spent")
        self.requests += 1


class _Watched:
    """Tells a body that ended from one that was cut or given up on."""

    def __init__(self, response: Response) -> None:
        self.status, self.url, self.headers = response.status, response.url, response.headers
        self.ended = False
        self._response = response

    async def read(self) -> bytes:
        chunk = await self._response.read()
        self.ended = not chunk
        return chunk

    def close(self) -> None:
        self._response.close()
