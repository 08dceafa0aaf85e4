"""From a list of names to the connections that they mean."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import urlsplit

from evidence.probes.names import Refused, target_names
from providers.catalog import CATALOG, CHAT, Provider
from providers.models import Connection
from providers.rules import suggestion

_VERSION = re.compile(r"v\d{1,2}((alpha|beta)\d?)?")
_COMMON_SEGMENTS = {"accounts", "ai", "deployments", "llama.cpp", "locations", "projects", "vllm"}.union(
    *(urlsplit(provider.base_url).path.split("/") for provider in CATALOG.values())
)


@dataclass(frozen=True)
class Target:
    provider: Provider
    connection: Connection | None
    model: str

    def __str__(self) -> str:
        return f"{self.connection or self.provider.id}/{self.model}"

    @property
    def speaks_chat(self) -> bool:
        return self.connection.protocol_name == CHAT if self.connection else CHAT in self.provider.protocols

    @property
    def api_path(self) -> str:
        """Any segment that is not a well-known word may name an account, and becomes {id}."""
        if not (self.connection and self.speaks_chat):
            return ""
        segments = urlsplit(self.connection.api_root).path.split("/")
        public = (part if part in _COMMON_SEGMENTS or _VERSION.fullmatch(part) else "{id}" for part in segments)
        return "/".join(public)[:400] + "/chat/completions"


def resolve(given: str | Iterable[str]) -> list[Target]:
    """Raises Refused. It decrypts nothing. Two names for one connection and model give one target."""
    names = target_names(given)
    connections = {connection.name: connection for connection in Connection.objects.all()}
    targets = [_resolve(name, connections) for name in names]
    return list({str(target): target for target in targets}.values())


def _resolve(name: str, connections: dict[str, Connection]) -> Target:
    head, _, model = name.partition("/")
    if connection := connections.get(head):
        if connection.provider == "custom":
            raise Refused(f"{name}: only built-in providers can be probed, and {head} is a custom connection.")
        return Target(connection.catalog_entry, connection, model)
    if head not in CATALOG:
        hint = suggestion(head, [*connections, *CATALOG])
        raise Refused(f"{name}: {head} is neither a connection nor a built-in provider.{hint}")
    own = [connection for connection in connections.values() if connection.provider == head]
    if len(own) > 1:
        choices = ", ".join(f"{connection}/{model}" for connection in own)
        raise Refused(f"{name}: {head} has several connections. Name one of {choices}.")
    return Target(CATALOG[head], own[0] if own else None, model)
