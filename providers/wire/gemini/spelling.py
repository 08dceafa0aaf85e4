"""Gemini's JSON is protobuf's: a field has two spellings, null is absence, and a list of one needs no brackets.

Names are evened out one object at a time, as it is read. Arguments, results and schemas hold the user's own names.
"""

from typing import TypeVar

from providers.wire.conversation import SAMPLING
from providers.wire.json import Json, Shape, view

T = TypeVar("T")
Objects = list[Json] | Json
Strings = list[str] | str


class Fields(Shape, rename="camel"):
    """A view of one object. Objects inside it stay JSON until they are read in their turn."""


def camel(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(map(str.capitalize, rest))


SAMPLING_NAMES = {name: camel(name) for name in SAMPLING}


def evened(value: Json) -> Json:
    if "_" not in "".join(value) and None not in value.values():
        return value
    return {camel(name) if "_" in name else name: item for name, item in value.items() if item is not None}


def read(value: Json, shape: type[T], place: str = "") -> T:
    return view(evened(value), shape, place)


def listed(value: list[T] | T) -> list[T]:
    return value if isinstance(value, list) else [value]


def spelled(value: Json, snake_name: str) -> str:
    """The name that `value` has for a field, for changing it in place."""
    return snake_name if value.get(snake_name) is not None else camel(snake_name)


def role_of(content: Json) -> str:
    return str(content.get("role") or "user").lower()
