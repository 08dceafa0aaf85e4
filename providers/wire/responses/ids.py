"""Ids that the gateway makes up. They are marked, because an upstream would look them up and find nothing."""

import secrets

_MARK = "_turnout"


def make_id(prefix: str, suffix: str = "") -> str:
    return f"{prefix}{_MARK}{suffix or secrets.token_hex(12)}"


def is_made_up(given: object) -> bool:
    return isinstance(given, str) and _MARK in given
