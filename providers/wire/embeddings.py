"""Embeddings in OpenAI's form: the two encodings of a vector, and batches that are too large for one call."""

import base64
import struct
from collections import deque
from typing import Any, Literal

import msgspec

from providers.wire.errors import Garbled, InvalidRequest, Unsupported
from providers.wire.events import NO_USAGE, Usage, count
from providers.wire.json import Json, Shape, dumps, object_at, present, view, without
from providers.wire.protocol import Destination, Protocol, SideCall

MAX_SPLIT_INPUTS = 20_000
_MAX_NAMED = 10


class _Request(Shape):
    input: str | list[str | int | list[int]]
    dimensions: int | None = None
    encoding_format: Literal["float", "base64"] | None = None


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


def texts_of(body: Json) -> list[Any]:
    """The inputs of a request that is to be translated, which is checked too."""
    given = view(body, _Request).input
    texts = [given] if isinstance(given, str) else given
    if not texts:
        raise InvalidRequest("`input` must hold at least one text.")
    if not all(isinstance(text, str) for text in texts):
        raise Unsupported("`input` holds token ids, and the target takes only text.")
    return texts


def note_dropped(body: Json, destination: Destination, *carried: str) -> None:
    for name in list(present(**without(body, "model", *_Request.__struct_fields__, *carried)))[:_MAX_NAMED]:
        destination.note(f"dropped {name}")


def as_reply(vectors: object, body: Json, model: str, tokens: int | None) -> Json:
    """Another protocol's vectors as the reply to the client's request `body`. Unreported usage is left out."""
    try:
        floats = msgspec.convert(vectors, list[list[float]])
    except msgspec.ValidationError:
        raise Garbled("the reply holds no readable embeddings") from None
    if len(floats) != len(inputs_of(body)) or not all(floats):
        raise Garbled("the reply does not hold one embedding for each input")
    written = [encoded(vector, as_base64=body.get("encoding_format") == "base64") for vector in floats]
    data = [{"object": "embedding", "index": index, "embedding": vector} for index, vector in enumerate(written)]
    usage = None if tokens is None else {"prompt_tokens": tokens, "total_tokens": tokens}
    return present(object="list", data=data, model=model, usage=usage)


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
