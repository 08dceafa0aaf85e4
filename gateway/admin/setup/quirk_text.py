"""A quirk's value as it is typed in a form: in the short form that the docs give, or as JSON."""

import re
from collections.abc import Iterator

import msgspec
from django.core.exceptions import ValidationError
from msgspec import inspect

from providers.wire.json import loads, to_text

_NOTHING = "none"  # typed to override an inherited value with an empty one
_NAME = re.compile(r"[\w$@][\w$@./-]*")
# Text that was meant as something else: broken JSON, Python's spelling of it, or several pairs on one line.
_MISTYPED = re.compile(r"""^[\[{"'“‘]|^(True|False|None|TRUE|FALSE)$|[,;]$|[,;]\s*["']?\w+["']?\s*:""")  # noqa: RUF001


def named_lines(text: str) -> Iterator[tuple[str, str]]:
    """Reads `name: value` lines. An error gives the line's number and not its text, which may be a credential."""
    for number, line in enumerate(text.splitlines(), 1):
        name, colon, value = (part.strip() for part in line.partition(":"))
        if line.strip() and not (name and colon):
            raise ValidationError(f"Line {number} is not of the form name: value.")
        if name:
            yield name, value


def describe(value: object) -> str:
    """A quirk's value as it is typed or chosen."""
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, dict):
        if not all(map(_NAME.fullmatch, value)):
            return to_text(value)
        return "\n".join(f"{name}: {text}" for name, item in value.items() for text in _texts(item)) or _NOTHING
    if isinstance(value, list | tuple):
        return (", ".join(value) or _NOTHING) if all(map(_NAME.fullmatch, value)) else to_text(value)
    return str(value) or _NOTHING


def parse(kind: inspect.Type, text: str) -> object:
    """The value that the text stands for. Whether it suits the quirk is for `check_quirks` to say."""
    given = "" if text.lower() == _NOTHING else text
    match kind:
        case inspect.BoolType():
            return text == "on"
        case inspect.IntType() if text.isdecimal() and len(text) < 10:
            return int(text)
        case inspect.VarTupleType() | inspect.DictType() if text.startswith(("[", "{")):
            if (value := _json_or_text(text)) is text:
                raise ValidationError("This starts as JSON does, but is not valid JSON.")
            return value
        case inspect.VarTupleType():
            return list(map(_name, given.replace(",", " ").split()))
        case inspect.DictType(value_type=inspect.VarTupleType()):
            phrases: dict[str, list[object]] = {}
            for name, phrase in named_lines(given):
                phrases.setdefault(_name(name), []).extend(_phrases(phrase))
            return phrases
        case inspect.DictType():
            return _mapping(given)
    return given


def _mapping(text: str) -> dict[str, object]:
    mapping: dict[str, object] = {}
    for name, value in named_lines(text):
        if _name(name) in mapping:
            raise ValidationError(f"{name} is given twice.")
        mapping[name] = _json_or_text(value)
        if mapping[name] is value and (not value or _MISTYPED.search(value)):
            raise ValidationError(
                f"The value of {name} cannot be read. Give one name on each line, with JSON such as true or "
                '{"a": 1} after it. If it is meant as text, put it in double quotes.'
            )
    return mapping


def _name(text: str) -> str:
    if not _NAME.fullmatch(text):
        raise ValidationError("Type names without quotes, brackets or other signs, or give the whole value as JSON.")
    return text


def _phrases(text: str) -> list[object]:
    value = _json_or_text(text)
    if isinstance(value, list) and value and all(isinstance(each, str) for each in value):
        return value
    return [value if isinstance(value, str) else text]


def _texts(item: object) -> list[str]:
    """An item as text. Phrases get a line each, and what would not read back as itself is written as JSON."""
    if isinstance(item, tuple):
        return [each if _phrases(each) == [each] and _is_bare(each) else to_text(each) for each in item]
    is_plain = isinstance(item, str) and _is_bare(item) and _json_or_text(item) is item and not _MISTYPED.search(item)
    return [str(item) if is_plain else to_text(item)]


def _is_bare(text: str) -> bool:
    return bool(text) and text.isprintable() and text == text.strip()


def _json_or_text(text: str) -> object:
    try:
        return loads(text)
    except (msgspec.DecodeError, RecursionError):
        return text
