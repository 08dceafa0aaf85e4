"""Server-sent events, framed from bytes: lines end at CR, LF or CRLF and nowhere else."""

import re

from providers.wire.errors import Garbled

MAX_EVENT_BYTES = 32 * 1024 * 1024
_CR, _LF = b"\r\n"  # as numbers, which `in` finds several times faster
# Where an event follows another with no blank line. Inside one event's JSON, none of these could follow a brace.
_RUN_ON = re.compile(rb"(?<=\})\n(?=data: ?[{\[]|event:[^\n]{0,80}\ndata:)")
_RUN_ON_BYTES = 100

# Legal inside a JSON string, but line breaks to clients that split decoded text.
_FALSE_LINE_BREAKS = {chr(code).encode(): b"\\u%04x" % code for code in (0x85, 0x2028, 0x2029)}


class SseFramer:
    """Splits server-sent events into names and data, with the same result however the bytes arrive."""

    def __init__(self) -> None:
        self._unfinished = bytearray()
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[tuple[bytes, bytes]]:
        if self._after_cr or _CR in chunk:
            chunk = self._with_plain_newlines(chunk)
        if unfinished := self._unfinished:
            unfinished += chunk
            since = max(len(unfinished) - len(chunk) - _RUN_ON_BYTES, 0)
            if unfinished.find(b"\n\n", since) < 0 and not _RUN_ON.search(unfinished, since):
                return self._within_limit([])
            chunk = bytes(unfinished)
            unfinished.clear()
        blocks, events = chunk.split(b"\n\n"), []
        if rest := blocks.pop():
            *ended, rest = _RUN_ON.split(rest)
            blocks += ended
            unfinished += rest
        for block in blocks:
            first, _, second = block.partition(b"\n")
            if not second and first.startswith(b"data: {"):
                events.append((b"", first[6:].rstrip()))
            elif second.startswith(b"data: {") and first.startswith(b"event: ") and _LF not in second:
                events.append((first[7:].strip(), second[6:].rstrip()))
            else:
                events += filter(None, map(_parse, _RUN_ON.split(block)))
        return self._within_limit(events) if rest else events

    def close(self) -> list[tuple[bytes, bytes]]:
        """The last event, for servers that do not end it with a blank line."""
        return self.feed(b"\n\n\n")

    def _with_plain_newlines(self, chunk: bytes) -> bytes:
        if not chunk:
            return chunk
        rest = chunk.removeprefix(b"\n") if self._after_cr else chunk
        self._after_cr = chunk.endswith(b"\r")
        return rest.replace(b"\r\n", b"\n").replace(b"\r", b"\n")

    def _within_limit(self, events: list[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
        if len(self._unfinished) > MAX_EVENT_BYTES:
            raise Garbled(f"one event is larger than the limit of {MAX_EVENT_BYTES >> 20} MiB")
        return events


def _parse(block: bytes) -> tuple[bytes, bytes] | None:
    block = block.removeprefix(b"\xef\xbb\xbf").lstrip()
    if block.startswith(b"{"):
        return b"error", block.rstrip()  # Gemini breaks off a stream with a bare JSON error
    name, lines = b"", []
    for line in block.split(b"\n"):
        field, _, value = line.partition(b":")
        if field == b"data":
            lines.append(value.strip())
        elif field == b"event":
            name = value.strip()
        elif field == b"error":  # older llama.cpp
            return field, value.strip()
        elif field and b'{"' in line:  # an event whose field name is damaged: passing over it would leave a gap
            return b"", b"?" + line
    # Data is JSON, where a space does for a line break. On one line, it can be relayed as it is.
    return (name, data) if (data := b" ".join(lines).strip()) else None


def escape_line_breaks(stream: bytes) -> bytes:
    if not stream.isascii():
        for character, escape in _FALSE_LINE_BREAKS.items():
            stream = stream.replace(character, escape)
    return stream
