"""A bound on headers, which uvicorn's fast parser would collect without end, from anybody."""

from gateway.edge.http import HttpProtocol

MAX_HEAD_BYTES = 256 * 1024


class BoundedProtocol(HttpProtocol):
    _undelivered = 0  # bytes read since the parser last finished a head or gave a piece of body

    def data_received(self, data: bytes) -> None:
        self._undelivered += len(data)
        super().data_received(data)
        if self._undelivered > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The request's headers are larger than the limit of {MAX_HEAD_BYTES >> 10} KiB.")

    def on_headers_complete(self) -> None:
        self._undelivered = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._undelivered = 0
        super().on_body(body)
