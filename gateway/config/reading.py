"""From a file's bytes to mappings, lists and text."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from yaml.reader import ReaderError

from gateway.config.errors import ConfigError
from gateway.config.scalars import NULL, Bare
from providers.rules import quoted

MAX_DEPTH = 50
MAX_VALUES = 1_000_000  # counting an alias as all that it stands for

_STRING_TAG = "tag:yaml.org,2002:str"
_QUOTE_IT = "If this is text, put it in quotes."


def read_file(path: Path, on_repeat: Callable[[str], None] | None = None) -> Any:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
    return parse(content, on_repeat)


def parse(content: bytes, on_repeat: Callable[[str], None] | None = None) -> Any:
    """A key that is given twice is an error, unless there is an `on_repeat` to tell of it. Then the last one wins."""
    # YAML parsers refuse some JSON: tabs between values, and an emoji written as two \u escapes.
    with suppress(ValueError, RecursionError):
        return json.loads(content, object_pairs_hook=_json_object, parse_int=Bare, parse_float=Bare)
    try:
        return _Builder(yaml.parse(content, yaml.CSafeLoader), on_repeat).document()
    except yaml.MarkedYAMLError as error:
        start = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        raise _error_at(error.problem_mark, f"This is not valid YAML: {error.problem}{start}.") from None
    except ReaderError as error:
        raise ConfigError(f"Byte {error.position} is not text ({error.reason}). Save the file as UTF-8.") from None


def _json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) < len(pairs):
        raise ValueError("A key is given twice, and the YAML parser can tell on which line.")
    return mapping


def _error_at(mark: Any, message: str) -> ConfigError:
    """An error that gives only the line and column, since the line itself may hold a secret."""
    return ConfigError(f"Line {mark.line + 1}, column {mark.column + 1}: {message}")


class _Builder:
    """Builds values from the parser's events. PyYAML's own loader has no limits, and lets a repeated key win."""

    def __init__(self, events: Iterator[yaml.Event], on_repeat: Callable[[str], None] | None) -> None:
        self.events, self.on_repeat = events, on_repeat
        self.count = 0
        self.anchors: dict[str, tuple[Any, int]] = {}  # with the number of values in each

    def document(self) -> Any:
        content = None
        for event in self.events:
            if isinstance(event, yaml.NodeEvent) and (value := self._value(event, 0)) is not None:
                if content is not None:
                    raise _error_at(event.start_mark, "A second YAML document starts here. A config file holds one.")
                content = value
        return content

    def _value(self, event: Any, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise _error_at(event.start_mark, f"This is nested more than {MAX_DEPTH} deep.")
        if isinstance(event, yaml.AliasEvent):
            return self._aliased(event)
        if event.tag not in (None, _STRING_TAG):
            raise _error_at(event.start_mark, f"YAML tags (!) are not supported. {_QUOTE_IT}")
        first, self.count = self.count, self.count + 1
        value: Any
        if isinstance(event, yaml.MappingStartEvent):
            value = self._mapping(depth + 1)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, depth + 1) for item in self._members()]
        else:
            value = self._scalar(event)
        if event.anchor:
            self.anchors[event.anchor] = value, self.count - first
        return value

    def _scalar(self, event: yaml.ScalarEvent) -> str | None:
        if event.style or event.tag:
            return str(event.value)
        if event.anchor and not event.value:
            raise _error_at(event.start_mark, f"An anchor (&) has no value. {_QUOTE_IT}")
        return None if NULL.fullmatch(event.value) else Bare(event.value)

    def _aliased(self, event: yaml.AliasEvent) -> Any:
        if event.anchor not in self.anchors:
            raise _error_at(event.start_mark, f"This alias (*) has no complete anchor before it. {_QUOTE_IT}")
        value, count = self.anchors[event.anchor]
        self.count += count
        if self.count > MAX_VALUES:
            raise _error_at(event.start_mark, f"Aliases expand the file to more than {MAX_VALUES:,} values.")
        return value

    def _members(self) -> Iterator[Any]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def _mapping(self, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key in self._members():
            if not isinstance(key, yaml.ScalarEvent):
                raise _error_at(key.start_mark, "A key must be plain text. Is a {{placeholder}} left unfilled?")
            if key.value in own:
                repeated = _error_at(key.start_mark, f"The key {quoted(key.value)} is given twice.")
                if self.on_repeat is None:
                    raise repeated
                self.on_repeat(str(repeated))
            value = self._value(next(self.events), depth)
            if key.value != "<<" or key.style:
                own[key.value] = value
                continue
            for source in value if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    raise _error_at(key.start_mark, "Only mappings can be merged with <<.")
                merged = source | merged
        return merged | own
