"""Parses a request body within the limits on its shape."""

import asyncio
import sys

import msgspec

from providers.buffers import Lease
from providers.wire.errors import Category, InvalidRequest, Problem
from providers.wire.json import MAX_NESTING, Json, levels, loads, nests_too_deep, without_half_pairs

MAX_CONTAINERS = 1_000_000
MAX_VALUES = 2_000_000
BYTES_PER_VALUE = 150  # beyond its text: the parsed object, and its counterpart in a translation
_WEIGH_STRINGS_FROM = 512 * 1024
_SLICE = 1024 * 1024
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[{,"'))


async def parse_body(raw: bytes, lease: Lease, adjusted: list[str]) -> Json:
    """The body as an object. The lease grows by what that takes beyond the copies that its size accounts for."""
    if len(raw) > 2 * MAX_CONTAINERS:  # a container takes two bytes
        await _refuse_too_many_values(raw)
    try:
        body = _parse(raw.removeprefix(b"\xef\xbb\xbf"), adjusted)
    except RecursionError:
        raise _too_deep() from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InvalidRequest(f"The request body is not valid JSON in UTF-8: {error}") from None
    if not isinstance(body, dict):
        raise InvalidRequest("The request body must be a JSON object.")
    # There is no waiting for room here, since the parsed body would wait in memory.
    if len(raw) > 2 * MAX_NESTING and not lease.take(weight := _weigh(body, len(raw))):
        raise lease.refusal(weight)
    return body


def _parse(raw: bytes, adjusted: list[str]) -> object:
    try:
        return loads(raw)
    except msgspec.DecodeError:
        if (mended := without_half_pairs(raw)) == raw:
            raise
    adjusted.append("replaced half a surrogate pair with U+FFFD")
    return loads(mended)


def _weigh(body: Json, size: int) -> int:
    """The memory that a body's values take beyond their text. Refuses a body that is nested too deep."""
    weight = 0
    for depth, level in enumerate(levels(body), 1):
        if nests_too_deep(depth, level):
            raise _too_deep()
        weight += BYTES_PER_VALUE * len(level)
        if size > _WEIGH_STRINGS_FROM:  # one emoji makes every character of its string take four bytes
            wide = [each for each in level if type(each) is str and not each.isascii()]
            weight += sum(map(sys.getsizeof, wide)) - sum(map(len, wide))
    return weight


async def _refuse_too_many_values(raw: bytes) -> None:
    """Counts without parsing, which would block for seconds and take gigabytes on 60 MiB of `[[],[],...]`."""
    slices = range(0, len(raw), _SLICE)
    containers = sum(_count(raw[at : at + _SLICE], b"[", b"{") for at in slices)
    if containers <= MAX_CONTAINERS and sum(_count(raw[at : at + _SLICE], b",") for at in slices) < MAX_VALUES:
        return
    # What is inside strings does not count. With the escapes gone, every second stretch between quotes is a string.
    unescaped = raw.replace(b"\\\\", b"").replace(b'\\"', b"")
    containers, commas, in_string = 0, 0, 0
    for at in range(0, len(unescaped), _SLICE):
        stretches = unescaped[at : at + _SLICE].translate(None, _NOT_STRUCTURE).split(b'"')
        structure = b"".join(stretches[in_string::2])
        containers, commas = containers + _count(structure, b"[", b"{"), commas + _count(structure, b",")
        in_string = (in_string + len(stretches) - 1) % 2
        if containers > MAX_CONTAINERS or commas >= MAX_VALUES:
            limit = f"{MAX_CONTAINERS:,} arrays and objects" if commas < MAX_VALUES else f"{MAX_VALUES:,} values"
            raise Problem(Category.TOO_LARGE, f"The request has more than the limit of {limit}.")
        await asyncio.sleep(0)


def _count(data: bytes, *marks: bytes) -> int:
    # A search for a byte that is not there is many times faster than a count, and base64 has none of these.
    return sum(data.count(mark) for mark in marks if mark in data)


def _too_deep() -> Problem:
    return InvalidRequest(f"The request's JSON is nested deeper than the limit of {MAX_NESTING} levels.")
