"""Uvicorn's HTTP protocol, with what the lean path needs of it."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol


class HttpProtocol(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        # ASGI has no way to drop a client that has stopped reading.
        self.app_state = self.app_state | {"transport": transport}
