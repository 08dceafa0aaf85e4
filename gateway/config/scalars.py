"""Unquoted text, whose type is settled by the field that it is given for.

YAML would settle it by its look: `no` as false, `0123` as 83, `3:00` as 180. That loses names and secrets.
"""

import re
from collections.abc import Callable
from typing import Any

NULL = re.compile(r"|~|null|Null|NULL")
# These two follow YAML 1.2, for the places that take any JSON.
BOOLEAN = re.compile(r"true|True|TRUE|false|False|FALSE")
NUMBER = re.compile(r"[-+]?([0-9]{1,300}(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")


class Bare(str):
    __slots__ = ()


def typed_by_look(value: Any) -> Any:
    return retyped(value, _by_look)


def retyped(value: Any, convert: Callable[[str], object]) -> Any:
    """A copy of `value` with each text in it converted."""
    if isinstance(value, dict):
        return {str(key): retyped(item, convert) for key, item in value.items()}
    if isinstance(value, list):
        return [retyped(item, convert) for item in value]
    return convert(value) if isinstance(value, str) else value


def _by_look(text: str) -> object:
    if isinstance(text, Bare) and BOOLEAN.fullmatch(text):
        return text.lower() == "true"
    if isinstance(text, Bare) and NUMBER.fullmatch(text):
        return int(text) if text.lstrip("+-").isdigit() else float(text)
    return str(text)
