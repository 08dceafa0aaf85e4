"""Reads environment variables. An empty one counts as unset, and a `$` in one is only a character."""

import os
from contextlib import suppress

from django.core.exceptions import ImproperlyConfigured


def text(name: str) -> str:
    return os.environ.get(name, "").strip()


def seconds(name: str, default: float) -> float:
    with suppress(ValueError):
        if 0 < (value := float(text(name) or default)) < float("inf"):
            return value
    raise ImproperlyConfigured(f"{name} must be a number of seconds above 0, not {text(name)!r}.")


def whole_number(name: str, default: int, least: int, most: int) -> int:
    given = text(name) or str(default)
    if not (given.isdecimal() and least <= int(given) <= most):
        raise ImproperlyConfigured(f"{name} must be a whole number from {least} to {most}, not {given!r}.")
    return int(given)
