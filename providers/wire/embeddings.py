"""Embeddings in OpenAI's form: the two encodings of a vector, and batches that are too large for one call."""

import base64
import struct
from collections import deque
from typing import Any

import msgspec

from providers.wire.errors import Garbled, Unsupported
from providers.wire.events import NO_USAGE, Usage, count
from providers.wire.json import Json, dumps, object_at
from providers.wire.protocol import Destination, Protocol, SideCall

MAX_SPLIT_INPUTS = 20_000


def inputs_of(body: Json) -> list[Any]:
    given = body["input"]
    return [given] if isinstance(given, str) or isinstance(given[0], int) else given  # token ids are one input


def embedding_usage(reply: Json) -> Usage:
    usage = object_at(reply, "usage")
    tokens = count(usage.get("prompt_tokens")) or count(usage.get("total_tokens"))
    return Usage(tokens, output=0) if tokens else NO_USAGE


def encoded(vector: str | list[float], *, as_base64: bool) -> str | list[float]:
    """A vector as base64 of little-endian 32-bit floats, or as a list, whichever it is now."""
    try:
        if isinstance(vector, str):
            raw = b"" if as_base64 else base64.b64decode(vector, validate=True)
            return vector if as_base64 else list(struct.unpack(f"<{len(raw) // 4}f", raw))
        return base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode() if as_base64 else vector
    except (struct.error, OverflowError, ValueError):
        raise Garbled("the reply holds no readable embeddings") from None


def in_batches(protocol: Protocol, body: Json, destination: Destination) -> list[SideCall]:
    """The calls to make, in order. Each one's `convert` gives the reply and the usage of all the calls so far."""
    assert protocol.embeddings
    inputs, size = inputs_of(body), destination.quirks.max_embedding_inputs or protocol.max_embedding_inputs
    if not size or len(inputs) <= size:
        return [protocol.embeddings(body, destination)]
    if len(inputs) > MAX_SPLIT_INPUTS:
        raise Unsupported(f"`input` holds more than the limit of {MAX_SPLIT_INPUTS:,} texts.")
    starts = range(0, len(inputs), size)
    calls = [protocol.embeddings(body | {"input": inputs[start : start + size]}, destination) for start in starts]
    destination.note(f"split input into {len(calls)} batches")
    join = _Joiner(calls).add
    return [call._replace(convert=join) for call in calls]


class _Joiner:
    def __init__(self, calls: list[SideCall]) -> None:
        self._converters = deque(call.convert for call in calls)
        self._data: list[msgspec.Raw] = []  # as JSON, which takes a fraction of the memory of parsed floats
        self._usage: Json = {}

    def add(self, reply: Json) -> tuple[Json, Usage]:
        reply = self._converters.popleft()(reply)[0] or reply
        for item in sorted(reply["data"], key=lambda item: item.get("index") or 0):
            self._data.append(msgspec.Raw(dumps(item | {"index": len(self._data)})))
        self._usage = _summed(self._usage, object_at(reply, "usage"))
        joined = reply | {"data": self._data} | ({"usage": self._usage} if self._usage else {})
        return joined, embedding_usage(joined)


def _summed(total: Json, more: Json) -> Json:
    """Two usage objects added up, with whatever counts and costs they hold."""
    summed = dict(total)
    for name, value in more.items():
        if type(value) in (int, float) and type(total.get(name)) in (int, float):
            summed[name] += value
        elif isinstance(value, dict):
            summed[name] = _summed(object_at(total, name), value)
        elif summed.get(name) is None:
            summed[name] = value
    return summed
