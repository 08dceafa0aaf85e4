"""Unquoted text, whose type is settled by the field that it is given for.

YAML would settle it by its look: `no` as false, `0123` as 83, `3:00` as 180. That loses names and secrets.
"""

import re
from typing import Any

NULL = re.compile(r"|~|null|Null|NULL")
# These two follow YAML 1.2, for the places that take any JSON.
BOOLEAN = re.compile(r"true|True|TRUE|false|False|FALSE")
NUMBER = re.compile(r"[-+]?([0-9]{1,300}(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")


class Bare(str):
    __slots__ = ()


def typed_by_look(value: Any) -> Any:
    match value:
        case dict():
            return {str(key): typed_by_look(item) for key, item in value.items()}
        case list() | tuple():
            return [typed_by_look(item) for item in value]
        case Bare() if BOOLEAN.fullmatch(value):
            return value.lower() == "true"
        case Bare() if NUMBER.fullmatch(value):
            return int(value) if value.lstrip("+-").isdigit() else float(value)
        case Bare():
            return str(value)
    return value
