"""The data types of holds: which connection or model is held, for which key, and until when."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from providers.wire.errors import Category

EVERY_MODEL = EVERY_KEY = ""
Place = tuple[str, str]  # a connection, and one of its models or EVERY_MODEL
HoldKey = tuple[Place, str]  # a place, and the name of the client key that is kept from it or EVERY_KEY


@dataclass(frozen=True)
class Hold:
    """A cooldown, on a whole connection, or a lockout, on one of its models."""

    until: float
    since: float
    level: int
    binding: bool  # the upstream stated the wait, so the target is not called early even as a last resort
    category: Category
    reason: str  # for the operator, and never for a client

    @property
    def summary(self) -> str:
        return f"it is held after {self.category}"


class Change(NamedTuple):
    """A hold to store, or with `cleared`, to delete."""

    hold: Hold
    cleared: bool
    connection_updated_at: datetime
