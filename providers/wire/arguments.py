"""A tool call's arguments, made into one JSON object however the server sends them.

Servers repeat them, put `{}` before them, send all that they have so far in each piece, or encode them twice. A piece
that simply continues the object passes at once. From the first that may not, pieces are held until the call ends, when
it is known which reading gives an object.
"""

import json
import re

from providers.wire.errors import BadGeneration
from providers.wire.json import parse_object

_STRUCTURE = re.compile(r'\\.?|["{}]', re.DOTALL)
_NEXT_OBJECT = re.compile(r'\}\s*(?:\{|""$)')
_OPENING = 16  # characters
_FILLER = re.compile(r"[\s}]*")
_read_value = json.JSONDecoder(strict=False).raw_decode


class Arguments:
    def __init__(self, *, hold: bool = False) -> None:
        self.held_size = 0
        self._passed: list[str] = []
        self._held: list[str] | None = [] if hold else None
        self._opening = ""  # the first characters passed, by which a fresh start is known
        self._nesting = _Nesting()
        self._after_brace = False

    @property
    def text(self) -> str:
        return "".join(self._passed)

    @property
    def has_begun(self) -> bool:
        return bool(self._opening or self._held)

    @property
    def is_whole(self) -> bool:
        """Whether the object's closing brace has come."""
        return self._nesting.has_closed()

    def passes(self, piece: str) -> bool:
        """The fast path: takes a piece that only continues the object. If it returns False, call `add`."""
        if self._after_brace or self._held is not None or len(self._opening) < _OPENING or "{" in piece or "}" in piece:
            return False
        self._passed.append(piece)
        self._nesting.unread.append(piece)
        return True

    def add(self, piece: str) -> str:
        """Takes the next piece, and returns what may be passed on now."""
        if not piece or (self._held is None and not self._opening and piece.isspace()):
            return piece
        is_plain = self._held is None and self._continues(piece)
        self._nesting.unread.append(piece)
        if not is_plain:
            self._held = self._held or []
            self._held.append(piece)
            self.held_size += len(piece)
            return ""
        self._pass(piece)
        return piece

    def end(self) -> str:
        """Returns what is left to pass on. Raises BadGeneration if the pieces say two different things."""
        held, self._held, self.held_size = self._held, None, 0
        if rest := self._rest(held) if held else "" if self._opening else "{}":
            self._pass(rest)
        return rest

    def _pass(self, piece: str) -> None:
        self._passed.append(piece)
        if len(self._opening) < _OPENING:
            self._opening = (self._opening + piece).lstrip()[:_OPENING]
        if not piece.isspace():
            self._after_brace = piece.rstrip().endswith("}")

    def _continues(self, piece: str) -> bool:
        if not self._opening:
            if not piece.lstrip().startswith("{") or piece.strip() == "{}":
                return False
        elif piece.startswith(self._opening) or (self._after_brace and self.is_whole):
            return False
        return "}" not in piece or not _NEXT_OBJECT.search(piece)

    def _rest(self, held: list[str]) -> str:
        passed, rest = self.text, "".join(held)
        if parse_object(passed + rest) is not None:
            return rest
        objects = _objects_in(passed + rest)
        if objects is None and parse_object(held[-1]) is not None:  # the last piece starts afresh
            objects = [held[-1]]
        if objects is None:
            return rest  # the model's own mistake, or a reply that hit its limit
        whole, passed = objects[0] if objects else "{}", passed.strip()
        if not whole.startswith(passed) or any(parse_object(other) != parse_object(whole) for other in objects[1:]):
            raise BadGeneration("a tool call came with two different sets of arguments")
        return whole[len(self.text.lstrip()) :]


def _objects_in(text: str) -> list[str] | None:
    """The JSON objects that follow each other in `text`, without empty ones. None if it holds anything else."""
    objects, at = [], len(text) - len(text.lstrip())
    while at < len(text):
        try:
            value, end = _read_value(text, at)
        except (ValueError, RecursionError):
            return None
        written = value.strip() if isinstance(value, str) else text[at:end]
        if value and written != "{}":
            if parse_object(written) is None:
                return None
            objects.append(written)
        filler = _FILLER.match(text, end)
        at = filler.end() if filler else end
    return objects


class _Nesting:
    """Follows braces and strings. It reads only when asked, and nothing twice."""

    def __init__(self) -> None:
        self.unread: list[str] = []
        self._depth = 0
        self._in_string = self._closed = False

    def has_closed(self) -> bool:
        text, self.unread = "".join(self.unread), []
        for token in _STRUCTURE.findall(text):
            if token == "\\":  # what it escapes is in the next piece
                self.unread.append(token)
            elif token == '"':
                self._in_string = not self._in_string
            elif not self._in_string and len(token) == 1:
                self._depth += 1 if token == "{" else -1
                self._closed |= self._depth == 0
        return self._closed
