"""Parses a request body within the limits on its shape."""

import asyncio

import msgspec

from providers.wire.errors import Category, InvalidRequest, Problem
from providers.wire.json import MAX_NESTING, Json, is_too_deep, loads

MAX_CONTAINERS = 1_000_000
_SLICE = 1024 * 1024
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[{"'))


async def parse_body(raw: bytes) -> Json:
    if len(raw) > 2 * MAX_CONTAINERS:  # a container takes two bytes
        await _refuse_too_many_containers(raw)
    try:
        body = loads(raw.removeprefix(b"\xef\xbb\xbf"))
    except RecursionError:
        raise _too_deep() from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InvalidRequest(f"The request body is not valid JSON in UTF-8: {error}") from None
    if not isinstance(body, dict):
        raise InvalidRequest("The request body must be a JSON object.")
    if len(raw) > 2 * MAX_NESTING and is_too_deep(body):
        raise _too_deep()
    return body


async def _refuse_too_many_containers(raw: bytes) -> None:
    """Counts arrays and objects without parsing, which would block for seconds on 60 MiB of `[[],[],...]`."""
    if sum(_openings(raw[at : at + _SLICE]) for at in range(0, len(raw), _SLICE)) <= MAX_CONTAINERS:
        return
    # Brackets inside strings do not count. With the escapes gone, every second stretch between quotes is a string.
    unescaped = raw.replace(b"\\\\", b"").replace(b'\\"', b"")
    containers, in_string = 0, 0
    for at in range(0, len(unescaped), _SLICE):
        stretches = unescaped[at : at + _SLICE].translate(None, _NOT_STRUCTURE).split(b'"')
        containers += sum(map(len, stretches[in_string::2]))
        in_string = (in_string + len(stretches) - 1) % 2
        if containers > MAX_CONTAINERS:
            raise Problem(
                Category.TOO_LARGE, f"The request has more than the limit of {MAX_CONTAINERS:,} arrays and objects."
            )
        await asyncio.sleep(0)


def _openings(data: bytes) -> int:
    # A search for a byte that is not there is many times faster than a count, and base64 has neither.
    return sum(data.count(bracket) for bracket in (b"[", b"{") if bracket in data)


def _too_deep() -> Problem:
    return InvalidRequest(f"The request's JSON is nested deeper than the limit of {MAX_NESTING} levels.")
