"""Reads what servers send as JSON and a strict parser refuses. Only data that has failed to parse comes here."""

import json
import re
from typing import Any

_NOTHING = re.compile(r"(?::.*|ping|keep-?alive|heartbeat|processing)?", re.IGNORECASE | re.DOTALL)
_BETWEEN = re.compile(r"(?:\s|data:)*+")
_SURROGATE = re.compile("[\ud800-\udfff]")
# The first bytes of a character at the end of a string, and the last bytes of one at the start of a string.
_FIRST_BYTES = re.compile(rb'(?:[\xc2-\xdf]|[\xe0-\xef][\x80-\xbf]?|[\xf0-\xf4][\x80-\xbf]{0,2})(?=")')
_LAST_BYTES = re.compile(rb'(?<=")(?=[\x80-\xbf])')
DONE = "[DONE]"
# OpenAI gives an impossible token a log probability of -9999.
_read_value = json.JSONDecoder(strict=False, parse_constant={"-Infinity": -9999.0}.get).raw_decode


class LooseJson:
    """Reads one reply's data, and joins the halves of a character that were sent in two events."""

    def __init__(self) -> None:
        self._first_bytes = b""
        self._first_halves: dict[str, str] = {}  # by the name of the field that ended with one

    def read(self, data: bytes | bytearray) -> list[Any]:
        """The values in `data`, with DONE for that marker. Raises ValueError if it holds anything else."""
        text, values, at = self._decoded(bytes(data)), [], 0
        if _NOTHING.fullmatch(text):
            return []
        while (between := _BETWEEN.match(text, at)) and (at := between.end()) < len(text):
            value, at = (DONE, at + len(DONE)) if text.startswith(DONE, at) else _read_value(text, at)
            values.append(self._mended(value, ""))
        return values

    def _decoded(self, data: bytes) -> str:
        if self._first_bytes:
            data, joined = _LAST_BYTES.subn(lambda _: self._first_bytes, data)
            self._first_bytes = b"" if joined else self._first_bytes
        if cut := _FIRST_BYTES.search(data):
            self._first_bytes, data = cut[0], _FIRST_BYTES.sub(b"", data)
        return data.decode(errors="surrogatepass")

    def _mended(self, value: Any, name: str) -> Any:
        if isinstance(value, dict):
            return {_whole(key): self._mended(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [self._mended(item, name) for item in value]
        if not isinstance(value, str) or not _SURROGATE.search(value):
            return value
        value = self._first_halves.pop(name, "") + value
        if "\ud800" <= value[-1] <= "\udbff":
            value, self._first_halves[name] = value[:-1], value[-1]
        return _whole(value)


def _whole(text: str) -> str:
    """The text with its surrogate pairs joined, and U+FFFD for each half that has no other."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
