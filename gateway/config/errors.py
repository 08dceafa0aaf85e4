"""Errors that say where they are, and never repeat a secret."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from providers.rules import quoted, suggestion

Path = tuple[str | int, ...]

_FIRST_WORD = re.compile(r"[\w.-]*")


class Fault(NamedTuple):
    path: Path
    message: str

    def __str__(self) -> str:
        return f"{self.place}: {self.message}" if self.path else self.message

    @property
    def place(self) -> str:
        """Where the fault is, such as combos[0].targets[2]."""
        return "".join(f"[{step}]" if isinstance(step, int) else f".{_shown(step)}" for step in self.path)[1:]

    def under(self, *path: str | int) -> "Fault":
        return Fault((*path, *self.path), self.message)


class ConfigError(Exception):
    """Everything that is wrong with a config file. None of the file was applied."""

    def __init__(self, faults: Iterable[Fault] | str) -> None:
        self.faults = [Fault((), faults)] if isinstance(faults, str) else list(faults)

    def __str__(self) -> str:
        return "\n".join(map(str, self.faults))


def unknown_key(key: object, value: object, valid: Iterable[str]) -> Fault:
    """The fault for an unknown key. A typo such as `api_key:abc` makes a key of a secret, so it may be hidden."""
    word, names = _FIRST_WORD.findall(str(key))[0], list(valid)
    if word in names:
        return Fault((word,), "Follow the key with a colon and a space.")
    hint = suggestion(word, names)
    if value is None and not hint:
        return Fault((), "An unknown key has no value. If it is the rest of a value with a comma in it, quote that.")
    return Fault((word,), "Unknown key." + (hint or f" The valid ones are: {', '.join(names)}."))


def _shown(key: str) -> str:
    text = quoted(key)
    return key if key and text == f"'{key}'" else text
