"""${NAME}, filled in from the environment. It is done after parsing, so a variable's value is never read as YAML."""

import os
import re
from typing import Any

from gateway.config.errors import ConfigError, Fault, Path
from gateway.config.reading import MAX_DEPTH
from gateway.config.scalars import Bare

_REFERENCE = re.compile(r"(?P<escape>\$\$\{)|\$\{(?:(?P<name>[A-Za-z_][A-Za-z0-9_]*)\})?")


def fill(value: Any, faults: list[Fault], path: Path = ()) -> Any:
    """A copy of `value` with its variables filled in. What cannot be filled is added to `faults`."""
    if len(path) > MAX_DEPTH:
        raise ConfigError(f"The file is nested more than {MAX_DEPTH} deep.")
    if isinstance(value, dict):
        # Names inside a secret are left out of paths, since a slip can put a value there.
        steps = {key: () if path[-1:] in (("headers",), ("credentials",)) else (str(key),) for key in value}
        filled = {fill(key, faults, path): fill(item, faults, path + steps[key]) for key, item in value.items()}
        if len(filled) < len(value):
            faults.append(Fault(path, "Two keys are the same once their variables are filled in."))
        return filled
    if isinstance(value, list | tuple):
        return [fill(item, faults, (*path, index)) for index, item in enumerate(value)]
    if isinstance(value, str) and "${" in value:
        try:
            return _fill_text(value)
        except LookupError as error:
            faults.append(Fault(path, str(error)))
    return value


def _fill_text(text: str) -> str:
    references = [match for match in _REFERENCE.finditer(text) if not match["escape"]]
    if not is_well_formed(text):
        raise LookupError("Write a variable as ${NAME}, or write $${ for the characters themselves.")
    if unset := [match["name"] for match in references if match["name"] not in os.environ]:
        raise LookupError(f"Not set in the environment: {', '.join(dict.fromkeys(unset))}.")
    filled = _REFERENCE.sub(lambda match: "${" if match["escape"] else os.environ[match["name"]], text)
    if not filled.strip():  # as CI systems pass a missing secret; it would remove the stored one
        raise LookupError(f"Empty in the environment: {references[0]['name']}.")
    return Bare(filled) if references and references[0][0] == text else filled


def names_in(text: str) -> list[str]:
    return list(dict.fromkeys(match["name"] for match in _REFERENCE.finditer(text) if match["name"]))


def has_variable(text: str) -> bool:
    return bool(names_in(text))


def is_well_formed(text: str) -> bool:
    return all(match["name"] or match["escape"] for match in _REFERENCE.finditer(text))


def escape(text: str) -> str:
    return text.replace("${", "$${")
