"""The two kinds of stream that a Gemini client reads."""

from collections.abc import Sequence

from providers.wire.errors import Problem
from providers.wire.gemini.errors import error_body
from providers.wire.json import dumps
from providers.wire.protocol import Frame, StreamWriter


class GeminiStreamWriter(StreamWriter):
    """Writes the stream for `alt=sse`, with no comments and no [DONE], on which Google's clients fail."""

    def write(self, frames: Sequence[Frame]) -> bytes:
        return b"".join([b"data: %b\n\n" % (data or dumps(chunk)) for chunk, data in frames])

    def keepalive(self) -> bytes:
        return b"\n"

    def fail(self, problem: Problem) -> bytes:
        # Gemini CLI skips an error sent as an event, and exits as if all were well. Bare, unended JSON it does notice.
        return dumps(error_body(problem))


class JsonArrayWriter(StreamWriter):
    """Writes the stream without `alt=sse`: one JSON array, an element at a time."""

    media_type = "application/json"
    _opened = False

    def write(self, frames: Sequence[Frame]) -> bytes:
        return b"".join([self._element(data or dumps(chunk)) for chunk, data in frames])

    def keepalive(self) -> bytes:
        return b"\n"

    def fail(self, problem: Problem) -> bytes:
        return self._element(dumps(error_body(problem))) + self.close()

    def close(self) -> bytes:
        return b"]" if self._opened else b"[]"

    def _element(self, data: bytes) -> bytes:
        before, self._opened = b",\n" if self._opened else b"[", True
        return before + data
