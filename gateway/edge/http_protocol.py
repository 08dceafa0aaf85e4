"""Uvicorn's HTTP protocol, with a limit on headers, no upgrades, and access to the socket."""

import asyncio
import weakref

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

MAX_HEAD_BYTES = 128 * 1024


class HttpProtocol(HttpToolsProtocol):
    _head_bytes = 0
    _keep_alive = True

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        # ASGI has no way to drop a client that has stopped reading.
        self.app_state = self.app_state | {"transport": transport}

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade as offer:
            return self._decline_upgrade(data[offer.args[0] :])
        except httptools.HttpParserError:
            return self.send_400_response("This is not a valid HTTP/1.1 request.")
        # The parser would buffer headers without end, from a caller whose key has not been checked yet.
        in_head = self.cycle is None or self.cycle.scope is not self.scope
        self._head_bytes = self._head_bytes + len(data) if in_head else 0
        if self._head_bytes > MAX_HEAD_BYTES:
            self.send_400_response(f"The request's headers are larger than the limit of {MAX_HEAD_BYTES >> 10} KiB.")
        return None

    def on_headers_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_headers_complete()
            # Closing while a refused body is still on its way would reset the connection, and lose the refusal.
            self._keep_alive, self.cycle.keep_alive = self.cycle.keep_alive, True
            if self.scope["method"] == "POST" and not self.expect_100_continue:
                self.cycle.transport = _HeadWithBody(self.cycle)  # type: ignore[assignment]

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_message_complete()
            self.cycle.keep_alive &= self._keep_alive
            if self.cycle.response_complete and not self.cycle.keep_alive:
                self.transport.close()

    def _decline_upgrade(self, rest: bytes) -> None:
        """Parses the request again without its Upgrade header, which makes the parser skip the body. Java sends one."""
        method = self.parser.get_method()
        if method == b"CONNECT":
            return self.send_400_response("This is not a proxy.")
        fields = b"".join(b"%b: %b\r\n" % field for field in self.headers if field[0] != b"upgrade")
        self.parser = httptools.HttpRequestParser(self)
        return self.data_received(b"%b %b HTTP/1.1\r\n%b\r\n%b" % (method, self.url, fields, rest))


class _HeadWithBody:
    """Stands in for a transport until the body begins. Sent alone, the head would cost a system call and a packet."""

    def __init__(self, cycle: RequestResponseCycle) -> None:
        self._cycle, self._transport, self._head = weakref.proxy(cycle), cycle.transport, b""
        self.close = cycle.transport.close

    def write(self, data: bytes) -> None:
        if self._head:
            self._cycle.transport = self._transport
            self._transport.writelines((self._head, data))
        else:
            self._head = data
