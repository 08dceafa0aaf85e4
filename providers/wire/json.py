"""JSON in and out, and typed views of it whose errors name the place."""

import gc
import re
from collections.abc import Iterator
from itertools import count
from typing import Any, TypeVar

import msgspec

from providers.wire.errors import InvalidRequest

Json = dict[str, Any]
T = TypeVar("T")
MAX_NESTING = 200

_HALF_PAIR = re.compile(
    rb"\\u[dD](?:[89abAB]\w\w(?!\\u[dD][c-fC-F])|[c-fC-F]\w\w(?<!\\u[dD][89abAB]\w\w\\u\w\w\w\w))".replace(
        rb"\w", rb"[0-9a-fA-F]"
    )
)
_MAX_HALF_PAIRS = 10_000

loads = msgspec.json.Decoder().decode
dumps = msgspec.json.Encoder().encode


class Shape(msgspec.Struct, gc=False):
    """Base of the typed views of a client's request. Fields that a view does not declare are ignored."""


def view(value: object, shape: type[T], place: str = "") -> T:
    """`value` as `shape`, or a refusal such as "Expected `str`, got `int` - at `messages[0].role`"."""
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        complaint, _, path = str(error).partition(" - at `$")
        where = (place + path.removesuffix("`")).removeprefix(".")
        raise InvalidRequest(f"{complaint} - at `{where}`" if where else complaint) from None


def to_text(value: object) -> str:
    return dumps(value).decode()


def parse_object(text: str) -> Json | None:
    """The JSON object that `text` holds, or None if it holds anything else."""
    try:
        value = loads(text)
    except (msgspec.DecodeError, RecursionError):
        return None
    # What only just fits the stack when it is read would overflow it when written inside a request.
    return value if isinstance(value, dict) and (len(text) <= 2 * MAX_NESTING or not is_too_deep(value)) else None


def levels(value: Json) -> Iterator[list[object]]:
    """All the values inside `value`, one level of nesting at a time."""
    level: list[object] = [value]
    while level := gc.get_referents(*level):  # without a loop in Python
        yield level


def without_half_pairs(text: bytes) -> bytes:
    """JSON text with U+FFFD for each escaped half of a surrogate pair, which is left where UTF-16 text was cut."""
    if b"\0" in text:  # it is not JSON, and NUL is needed to stand for an escaped backslash
        return text
    mended = _HALF_PAIR.sub("\ufffd".encode(), text.replace(b"\\\\", b"\0"), _MAX_HALF_PAIRS)
    return mended.replace(b"\0", b"\\\\")


def is_too_deep(value: Json) -> bool:
    return any(map(nests_too_deep, count(1), levels(value)))


def nests_too_deep(depth: int, level: list[object]) -> bool:
    return depth >= MAX_NESTING and any(isinstance(item, dict | list) for item in level)


def object_at(value: Json, name: str) -> Json:
    """The object in a field, or an empty one if the field is missing or malformed."""
    return found if isinstance(found := value.get(name), dict) else {}


def present(**fields: Any) -> Json:
    """An object of the fields that are not None."""
    return {name: value for name, value in fields.items() if value is not None}


def without(value: Json, *names: str) -> Json:
    rest = value.copy()
    for name in names:
        rest.pop(name, None)
    return rest
