"""The form of a target list. Whether its connections exist is another matter, settled when a run starts."""

import re
from collections.abc import Iterable

MAX_TARGET = 200


class Refused(Exception):
    """The probe will not run on this list, and has sent nothing."""


def target_names(given: str | Iterable[str], *, allow_custom: bool) -> list[str]:
    """Each target once, in order. Commas, spaces and line ends all separate targets."""
    text = given if isinstance(given, str) else " ".join(given)
    names = list(dict.fromkeys(re.findall(r"[^\s,]+", text)))
    if not names:
        raise Refused("No targets were given. The probe sends requests only to an explicit list of provider/model.")
    for name in names:
        _check(name)
        if name.startswith("custom/") and not allow_custom:
            raise Refused(f"{name}: the merge probe takes only built-in providers, and custom is not one.")
    return names


def _check(name: str) -> None:
    head, _, model = name.partition("/")
    if len(name) > MAX_TARGET or not name.isprintable():
        raise Refused(f"{name[:40]!r} is not a target: it must be printable, and at most {MAX_TARGET} characters.")
    if "*" in name or "?" in name:
        raise Refused(f"{name} has a wildcard. Name each model that the probe may send requests to.")
    if not head or not model:
        raise Refused(f"{name} is not of the form provider/model or connection/model.")
