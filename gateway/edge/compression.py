"""Inflates a request body a piece at a time, so that its size can be checked while it grows."""

import sys
import zlib
from collections.abc import Iterator
from typing import Any

from providers.wire.errors import Category, InvalidRequest, Problem

MAX_MEMBERS = 1024  # gzip members or zstd frames; empty ones would cost time and count as no size
_PIECE = 1024 * 1024


class Inflater:
    def __init__(self, encoding: str) -> None:
        self._encoding, self._members = encoding, 1
        self._error: type[Exception]
        self._new: Any
        if encoding in ("gzip", "x-gzip", "deflate"):
            self._new, self._error = lambda: zlib.decompressobj(zlib.MAX_WBITS | 32), zlib.error  # either header
        elif encoding == "zstd":
            if sys.version_info >= (3, 14):  # imported here, since few clients send it
                from compression import zstd
            else:
                from backports import zstd

            self._new, self._error = zstd.ZstdDecompressor, zstd.ZstdError
        else:
            message = f"The Content-Encoding {encoding[:40]!r} is not supported. Use gzip, deflate, zstd or none."
            raise Problem(Category.UNSUPPORTED_ENCODING, message)
        self._member = self._new()

    def feed(self, data: bytes) -> Iterator[bytes]:
        while data or not self._member.eof:
            if self._member.eof:
                self._member, self._members = self._new(), self._members + 1
                if self._members > MAX_MEMBERS:
                    raise self._invalid(f"it has more than the limit of {MAX_MEMBERS:,} parts")
            try:
                piece = self._member.decompress(data, _PIECE)
            except self._error as error:
                raise self._invalid(str(error)) from None
            # zlib hands back the input that it has not reached, and zstd keeps it.
            data = self._member.unused_data if self._member.eof else getattr(self._member, "unconsumed_tail", b"")
            if piece:
                yield piece
            elif not data:
                return

    def close(self) -> None:
        if not self._member.eof:
            raise self._invalid("it is cut short")

    def _invalid(self, cause: str) -> Problem:
        return InvalidRequest(f"The request body is not valid {self._encoding}, as its Content-Encoding says: {cause}.")
