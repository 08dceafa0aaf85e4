"""Connections as the request path sees them: decrypted, resolved, and free of the database."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, lru_cache
from typing import Any

import msgspec
from yarl import URL

from providers.catalog import Provider
from providers.models import Connection, ModelProfile
from providers.prices import Price, listing
from providers.urls import join
from providers.wire.protocol import Protocol
from providers.wire.protocols import PROTOCOLS
from providers.wire.quirks import Quirks

_KEY_HEADERS = {"messages": "x-api-key", "gemini": "x-goog-api-key"}
_ANTHROPIC_TOKEN_PREFIX = "sk-ant-oat"  # an OAuth token, which Anthropic takes only as a bearer
_CREDENTIAL_HEADER = re.compile("key|token|secret|auth|account", re.IGNORECASE)
_NO_PROFILE = ModelProfile()


class Account:
    """One connection. Building it decrypts its credentials."""

    def __init__(self, connection: Connection, profiles: Iterable[ModelProfile]) -> None:
        self.name: str = connection.name
        self.provider: Provider = connection.catalog_entry
        self.protocol: Protocol = PROTOCOLS[connection.protocol_name]
        self.root: str = connection.api_root
        self.enabled: bool = connection.enabled
        self.updated_at: datetime = connection.updated_at
        self.quirks: dict[str, Any] = connection.quirks
        self.profiles = {profile.name: profile for profile in profiles}
        self.listed_models: list[str] = connection.listed_models

        api_key, extra = connection.read_api_key(), connection.read_headers()
        # A short label such as "search" is no secret, and removing it would spoil an upstream's words.
        values = (value for name, value in extra.items() if len(value) >= 8 or _CREDENTIAL_HEADER.search(name))
        self.secrets = tuple(filter(None, (api_key, *values)))
        self.headers = {
            "content-type": "application/json",
            "user-agent": "Turnout",
            **({"anthropic-version": "2023-06-01"} if self.protocol.name == "messages" else {}),
            **self._key_header(api_key, connection.auth),
            **{name.lower(): value for name, value in extra.items()},
        }
        # Bounded, because clients choose the model names in direct calls.
        self.upstream = lru_cache(maxsize=256)(self._upstream)
        self.url = lru_cache(maxsize=256)(self._url)

    def _key_header(self, api_key: str, auth: str) -> dict[str, str]:
        if not api_key:
            return {}
        if not auth and api_key.startswith(_ANTHROPIC_TOKEN_PREFIX):
            auth = "bearer"
        name = auth or self.provider.key_header or _KEY_HEADERS.get(self.protocol.name, "bearer")
        return {"authorization": f"Bearer {api_key}"} if name in ("bearer", "authorization") else {name: api_key}

    def _url(self, path: str) -> URL:
        return URL(join(self.root, path))

    def _upstream(self, model: str) -> "Upstream":
        profile = self.profiles.get(model, _NO_PROFILE)
        chosen = self.quirks | profile.quirks_in_force
        listed = listing(self.provider.prices, model)
        rates = (profile.input_price, profile.output_price, profile.cache_read_price, profile.cache_write_price)
        return Upstream(
            account=self,
            model=model,
            name=f"{self.name}/{model}",
            quirks=msgspec.convert(self.provider.quirks | chosen, Quirks),
            chosen_quirks=frozenset(chosen),
            context_window=profile.context_window or (listed.context_window if listed else None),
            max_output_tokens=profile.max_output_tokens,
            price=Price.of(rates, listed) or (FREE if self.provider.id == "demo" else None),
        )


@dataclass(frozen=True, eq=False)
class Upstream:
    """One model on one connection."""

    account: Account
    model: str
    name: str
    quirks: Quirks
    chosen_quirks: frozenset[str]  # those that the operator set, which repair leaves alone
    context_window: int | None
    max_output_tokens: int | None
    price: Price | None

    @cached_property
    def issuer(self) -> str:
        """Names it as the owner of reasoning state."""
        return f"{self.account.protocol.name}:{self.name}"


FREE = Price((0.0, 0.0, None, None), None)
