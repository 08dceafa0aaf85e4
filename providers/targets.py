"""What a target's name means: `connection/model`, or `provider/model` for the pool of that provider's connections."""

from collections.abc import Iterable
from typing import Generic, TypeVar

from providers.catalog import CATALOG

MAX_MODEL_NAME = 200
MAX_TARGET_NAME = 301  # a connection, a slash and a model
T = TypeVar("T")


def split_target(target: str) -> tuple[str, str]:
    """The connection or provider, and the model. A model's own name may hold further slashes."""
    source, _, model = target.partition("/")
    return source, model


def is_model_name(model: str) -> bool:
    """Whether a model's name is usable. `.` and `..` are not, since Bedrock has the name in its URL's path."""
    return 0 < len(model) <= MAX_MODEL_NAME and model.isprintable() and model not in (".", "..")


class Sources(Generic[T]):
    """Finds the connections that the first part of a target names, in whatever form the caller keeps them."""

    def __init__(self, connections: Iterable[tuple[str, str, T]]) -> None:
        """Each connection comes after its name and its provider's id."""
        pools: dict[str, list[T]] = {provider: [] for provider in CATALOG}
        named: dict[str, list[T]] = {}
        for name, provider, connection in connections:
            pools.setdefault(provider, []).append(connection)
            named[name] = [connection]
        self._sources = pools | named  # a connection that is named after its provider hides the pool

    @property
    def names(self) -> list[str]:
        return list(self._sources)

    def find(self, source: str) -> list[T] | None:
        """The connections of this name or provider.

        None means an unknown name, and [] a provider with no connection.
        """
        return self._sources.get(source)
