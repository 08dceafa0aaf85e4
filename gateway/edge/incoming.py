"""A request as it came: parsed, and not yet read as any protocol."""

from collections.abc import Mapping
from dataclasses import dataclass

from providers.wire.json import Json


@dataclass
class Incoming:
    model: str
    stream: bool
    body: Json
    raw: bytes
    headers: Mapping[str, str]  # by lower-case name
