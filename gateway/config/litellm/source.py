"""A LiteLLM config as it is read. It knows which settings were taken, so that it can report all the others."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path as FilePath
from typing import Any

from gateway.config import variables
from gateway.config.errors import ConfigError, Fault, Path
from gateway.config.reading import read_file
from gateway.config.scalars import retyped, typed_by_look

_REFERENCE = re.compile(r"os\.environ/([A-Za-z_][A-Za-z0-9_]*)")
_REPAIRED = "Turnout mends a request that a provider rejects, and names what it changed."
_HOLDS = "Turnout sets cooldowns itself, from each failure's cause."
_DEFAULTS = "Turnout adds no defaults to a request, so clients must send it."
_REASONS = {
    **dict.fromkeys(["drop_params", "modify_params"], _REPAIRED),
    **dict.fromkeys(["allowed_fails", "allowed_fails_policy", "cooldown_time", "disable_cooldowns"], _HOLDS),
    **dict.fromkeys(["temperature", "top_p", "max_tokens", "reasoning_effort", "thinking", "seed", "stop"], _DEFAULTS),
    **dict.fromkeys(["redis_host", "redis_port", "redis_password", "redis_url"], "Set REDIS_URL on the server."),
    "api_version": "Turnout calls Azure's v1 API, which takes no version.",
    "content_policy_fallbacks": "Turnout gives a provider's refusal to the client.",
    "database_url": "Give Turnout a database of its own. Keys and models in LiteLLM's database are not in this file.",
    "store_model_in_db": "Models in LiteLLM's database are not in this file.",
    "guardrails": "Prompts and replies will not be filtered.",
}


class Settings:
    """One mapping in the file. Each reader takes a setting, and gives None for one that is absent or unusable."""

    def __init__(self, values: dict[str, Any], path: Path = (), parent: "Settings | None" = None) -> None:
        self.values, self.path = dict(values), path
        self._notes: list[Fault] = parent._notes if parent else []
        self._environment: dict[str, str] = parent._environment if parent else {}  # what the file itself sets
        self._children: list[Settings] = []
        if parent:
            parent._children.append(self)

    def note(self, name: str | None, message: str) -> None:
        self._notes.append(Fault(self.path if name is None else (*self.path, name), message))

    def leave_out(self, reason: str) -> None:
        """Reports the whole mapping at once."""
        self.note(None, f"Left out. {reason}")
        self.values, self._children = {}, []

    def all_notes(self) -> list[Fault]:
        return list(dict.fromkeys([*self._notes, *self._untaken()]))

    def _untaken(self) -> Iterator[Fault]:
        for name, value in self.values.items():
            if value is not None:
                yield Fault((*self.path, name), f"Not carried. {_REASONS.get(name, '')}".strip())
        for child in self._children:
            yield from child._untaken()

    def take(self, name: str, kind: type, described: str) -> Any:
        value = self.values.pop(name, None)
        if value is None or isinstance(value, kind):
            return value
        self.note(name, f"Not carried, since it is not {described}.")
        return None

    def section(self, name: str) -> "Settings":
        return Settings(self.take(name, dict, "a mapping") or {}, (*self.path, name), self)

    def entries(self, name: str) -> Iterator["Settings"]:
        for index, entry in enumerate(self.take(name, list, "a list") or []):
            if isinstance(entry, dict):
                yield Settings(entry, (*self.path, name, index), self)
            else:
                self._notes.append(Fault((*self.path, name, index), "Not carried, since it is not a mapping."))

    def names(self, name: str) -> list[str]:
        names = self.take(name, list, "a list") or []
        if not all(isinstance(item, str) for item in names):
            self.note(name, "Only the plain names in it are carried.")
        return [item.strip() for item in names if isinstance(item, str)]

    def text(self, name: str) -> str | None:
        """Text, in which a reference to the environment has become ${NAME}."""
        text = self._with_variable(self.take(name, str, "text") or "")
        if not variables.is_well_formed(text):
            self.note(name, "Not carried, since a variable in it is not written as ${NAME}.")
            return None
        return text or None

    def known_text(self, name: str) -> str | None:
        """Text that the import itself depends on, so that a variable in it is filled in now."""
        faults: list[Fault] = []
        text = variables.fill(self.text(name), faults)
        for fault in faults:
            self.note(name, f"{fault.message} The import needs its value, so set it and run the import again.")
        return None if faults or text is None else str(text).strip()

    def number(self, name: str, least: float = 0, most: float = 2**31 - 1) -> float | None:
        if (text := self.known_text(name)) is None:
            return None
        with suppress(ValueError):
            if math.isfinite(number := float(text)) and least <= number <= most:
                return int(number) if number.is_integer() else number
        self.note(name, f"Not carried, since it is not a number from {least:g} to {most:,.0f}.")
        return None

    def json(self, name: str) -> dict[str, Any]:
        mapping = typed_by_look(self.take(name, dict, "a mapping") or {})
        return dict(retyped(mapping, self._with_variable))

    def variable(self, *names: str) -> str | None:
        """A reference to the first of these variables that is set, here or by the file."""
        found = (name for name in names if name in self._environment or os.environ.get(name))
        return next((self._with_variable(f"os.environ/{name}") for name in found), None)

    def take_environment(self) -> None:
        section = self.section("environment_variables")
        self._environment |= {name: text for name in list(section.values) if (text := section.text(name))}
        if self._environment:
            self.note("environment_variables", "Each is written out where a carried setting uses it. No other is set.")

    def _with_variable(self, text: str) -> str:
        if reference := _REFERENCE.fullmatch(text := text.strip()):
            return self._environment.get(reference[1], f"${{{reference[1]}}}")
        return text


def read_source(path: FilePath) -> Settings:
    """The file, joined with those that it includes: a list is extended, and any other value replaced."""
    source = Settings({})

    def read(file: FilePath) -> dict[str, Any]:
        values = read_file(file, on_repeat=lambda warning: source.note(None, f"{warning} Only the last is read."))
        if not isinstance(values, dict):
            raise ConfigError(f"{file} is not a LiteLLM config, which is a mapping with a model_list.")
        return values

    source.values = read(path)
    for included in source.names("include"):
        for name, value in read(path.parent / included).items():
            if isinstance(value, list) and isinstance(earlier := source.values.get(name), list):
                value = earlier + value
            elif name in source.values:
                source.note(name, "An included file replaces it.")
            source.values[name] = value
    source.take_environment()
    return source
