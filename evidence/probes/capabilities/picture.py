"""A picture of coloured squares, which a model can describe only if it sees it."""

import base64
import struct
import zlib
from collections.abc import Sequence

COLOURS = {
    "red": (230, 0, 0),
    "green": (0, 170, 0),
    "blue": (0, 0, 255),
    "yellow": (255, 255, 0),
    "black": (0, 0, 0),
    "white": (255, 255, 255),
}
ROWS, COLUMNS = 2, 3
_SIDE, _MARGIN = 176, 12  # large enough that every vision model counts well over a hundred tokens for the picture
_GREY = bytes((128, 128, 128))


def squares(colours: Sequence[str]) -> str:
    """A PNG as a data URL, with the colours in reading order on a grey ground."""
    lines = []
    for row in range(ROWS):
        cells = (bytes(COLOURS[name]) * _SIDE for name in colours[row * COLUMNS : (row + 1) * COLUMNS])
        line = b"".join(_GREY * _MARGIN + cell + _GREY * _MARGIN for cell in cells)
        gap = [_GREY * (len(line) // 3)] * _MARGIN
        lines += [*gap, *[line] * _SIDE, *gap]
    header = struct.pack(">IIBBBBB", len(lines[0]) // 3, len(lines), 8, 2, 0, 0, 0)  # 8-bit RGB
    pixels = zlib.compress(b"".join(b"\0" + line for line in lines))
    png = b"\x89PNG\r\n\x1a\n" + _chunk(b"IHDR", header) + _chunk(b"IDAT", pixels) + _chunk(b"IEND", b"")
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"


def _chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
