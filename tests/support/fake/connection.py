"""One HTTP/1.1 connection to the fake upstream, with the means to misbehave."""

import asyncio
import socket
import struct
import threading
import time
from urllib.parse import unquote

import httptools

from tests.support.fake.exchange import Request


async def pause(wait):
    if isinstance(wait, threading.Event):
        while not wait.is_set():  # noqa: ASYNC110 (a thread's event cannot be awaited)
            await asyncio.sleep(0.01)
    elif wait:
        await asyncio.sleep(wait)


class Connection(asyncio.Protocol):
    """Runs `serve(request, connection)` for each request, and cancels it if the peer leaves."""

    def __init__(self, serve, registry):
        self._serve, self._registry = serve, registry
        self._parser = httptools.HttpRequestParser(self)
        self._writable = asyncio.Event()
        self._writable.set()
        self._task = None

    def connection_made(self, transport):
        self.transport = transport
        self._registry.add(self)

    def connection_lost(self, error):
        self._registry.discard(self)
        if self._task:
            self._task.cancel()

    def data_received(self, data):
        self._parser.feed_data(data)

    def pause_writing(self):
        self._writable.clear()

    def resume_writing(self):
        self._writable.set()

    def on_message_begin(self):
        self._url, self._headers, self._body = b"", {}, []

    def on_url(self, url):
        self._url += url

    def on_header(self, name, value):
        self._headers[name.decode().lower()] = value.decode("latin-1")

    def on_body(self, body):
        self._body.append(body)

    def on_message_complete(self):
        path, _, query = self._url.decode().partition("?")
        method = self._parser.get_method().decode()
        request = Request(method, unquote(path), query, self._headers, b"".join(self._body), time.monotonic())
        request.raw_path = path
        self._task = asyncio.create_task(self._serve(request, self))

    def start(self, status, content_type, headers, length=None):
        framing = {"transfer-encoding": "chunked"} if length is None else {"content-length": length}
        fields = {"content-type": content_type} | framing | {name.lower(): value for name, value in headers.items()}
        lines = [f"HTTP/1.1 {status} Status", *(f"{name}: {value}" for name, value in fields.items()), "", ""]
        self.transport.write("\r\n".join(lines).encode())

    def respond(self, status, body, headers, content_type="application/json"):
        self.start(status, content_type, headers, len(body))
        self.transport.write(body)

    async def send(self, chunk):
        await self._writable.wait()
        if self.transport.is_closing():
            raise asyncio.CancelledError
        if chunk:
            self.transport.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))

    def end(self):
        self.transport.write(b"0\r\n\r\n")

    def cut(self):
        self.transport.close()

    def reset(self):
        # A linger time of zero makes close() send RST in place of FIN.
        self.transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.transport.abort()
