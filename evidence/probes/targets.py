"""From a list of names to the connections that they mean."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import urlsplit

from evidence.probes.target_list import Refused, target_names
from providers.catalog import CATALOG, CHAT, Provider
from providers.models import Connection
from providers.rules import suggestion
from providers.targets import Sources, split_target

_VERSION = re.compile(r"v\d{1,2}((alpha|beta)\d?)?")
_COMMON_SEGMENTS = {"accounts", "ai", "deployments", "llama.cpp", "locations", "projects", "vllm"}.union(
    *(urlsplit(provider.base_url).path.split("/") for provider in CATALOG.values())
)


@dataclass(frozen=True)
class ProbeTarget:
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
        """The path that is called, with {id} for each segment that might name an account."""
        if not (self.connection and self.speaks_chat):
            return ""
        segments = urlsplit(self.connection.api_root).path.split("/")
        public = (part if part in _COMMON_SEGMENTS or _VERSION.fullmatch(part) else "{id}" for part in segments)
        return "/".join(public)[:400] + "/chat/completions"


def resolve(given: str | Iterable[str]) -> list[ProbeTarget]:
    """The targets that a list names, each once. Raises Refused for a bad list, and decrypts nothing."""
    names = target_names(given)
    sources = Sources((row.name, row.provider, row) for row in Connection.objects.all())
    targets = [_resolve(name, sources) for name in names]
    return list({str(target): target for target in targets}.values())


def _resolve(name: str, sources: Sources[Connection]) -> ProbeTarget:
    source, model = split_target(name)
    match sources.find(source):
        case None:
            hint = suggestion(source, sources.names)
            raise Refused(f"{name}: {source} is neither a connection nor a built-in provider.{hint}")
        case []:
            return ProbeTarget(CATALOG[source], None, model)
        case [connection] if connection.provider == "custom":
            raise Refused(f"{name}: only built-in providers can be probed, and {source} is a custom connection.")
        case [connection]:
            return ProbeTarget(connection.catalog_entry, connection, model)
        case several:
            choices = ", ".join(f"{connection}/{model}" for connection in several)
            raise Refused(f"{name}: {source} has several connections. Name one of {choices}.")
