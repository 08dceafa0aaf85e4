"""Sampling settings that later attempts lay over the caller's."""

from typing import Annotated

import msgspec
from msgspec import Meta

from providers.wire.json import Json, present, view


class Override(msgspec.Struct, forbid_unknown_fields=True):
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    top_p: Annotated[float, Meta(ge=0, le=1)] | None = None
    top_k: Annotated[int, Meta(ge=0)] | None = None
    seed: int | None = None
    frequency_penalty: Annotated[float, Meta(ge=-2, le=2)] | None = None
    presence_penalty: Annotated[float, Meta(ge=-2, le=2)] | None = None


def read_overrides(value: object, place: str = "attempt_overrides") -> tuple[Json, ...]:
    """Reads a list of overrides. A null, as an entry or as a value, leaves the caller's setting in force."""
    overrides = view(value, list[Override | None], place)
    return tuple(present(**msgspec.structs.asdict(override)) if override else {} for override in overrides)
