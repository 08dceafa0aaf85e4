"""httpx's headers, made straight from bytes."""

from collections.abc import Iterable

import httpx


def headers_of(fields: Iterable[tuple[bytes, bytes]], *, omit: bytes = b"") -> httpx.Headers:
    """The same as `httpx.Headers(fields)`, which would make two calls for each field to learn that it is bytes."""
    headers = httpx.Headers()
    headers._list = [(name, lower, value) for name, value in fields if (lower := name.lower()) != omit]
    return headers
