"""The whole set-up as one immutable value. Requests read this, never the database."""

import math
from dataclasses import dataclass
from difflib import get_close_matches

from combos.models import Combo
from combos.routes import Route, Routes
from gateway.models import ClientKey
from providers.models import Connection
from providers.upstream import Account
from providers.wire.errors import Category, Problem

MAX_MODEL_LENGTH = 301  # a connection, a slash and a model


@dataclass(frozen=True)
class Key:
    name: str
    models: frozenset[str] = frozenset()  # empty allows all
    requests_per_minute: int | None = None
    tokens_per_minute: int | None = None
    budget_usd: float | None = None
    budget_period: str = ClientKey.Period.MONTH
    expires_at: float = math.inf
    revoked: bool = False

    @classmethod
    def of(cls, row: ClientKey) -> "Key":
        return cls(
            row.name,
            frozenset(row.models),
            row.requests_per_minute,
            row.tokens_per_minute,
            row.budget_usd,
            row.budget_period,
            row.expires_at.timestamp() if row.expires_at else math.inf,
            row.revoked,
        )

    def allows(self, model: str) -> bool:
        if not self.models or model in self.models:
            return True
        owner, slash, _ = model.partition("/")
        return bool(slash) and f"{owner}/*" in self.models


@dataclass(frozen=True)
class Snapshot:
    routes: Routes
    keys: dict[str, Key]  # by the hash of the secret

    @classmethod
    def load(cls) -> "Snapshot":
        accounts = [Account(row, row.profiles.all()) for row in Connection.objects.prefetch_related("profiles")]
        for account in accounts:
            if account.provider.prices:
                account.upstream("")  # loads the price list here rather than in some request
        combos = {combo: list(combo.targets.all()) for combo in Combo.objects.prefetch_related("targets")}
        return cls(Routes(accounts, combos), {row.secret_hash: Key.of(row) for row in ClientKey.objects.all()})

    def route_for(self, key: Key, model: str) -> Route:
        route = self.routes.find(model) if len(model) <= MAX_MODEL_LENGTH else None
        if route is None:
            shown = model[:MAX_MODEL_LENGTH]
            near = get_close_matches(shown, self._names_like(key, shown), cutoff=0.5)
            hint = f"Did you mean {' or '.join(map(repr, near))}?" if near else "GET /v1/models lists the names."
            raise Problem(Category.MODEL_NOT_FOUND, f"There is no combo or connection/model named {shown!r}. {hint}")
        if not key.allows(model):
            raise Problem(
                Category.MODEL_NOT_ALLOWED, f"This key may not use {model!r}. GET /v1/models lists what it may."
            )
        return route

    def _names_like(self, key: Key, model: str) -> set[str]:
        _, slash, rest = model.partition("/")
        on_each_connection = (f"{name}/{rest}" for name in self.routes.accounts if slash and rest)
        return {*self.models_for(key), *filter(key.allows, on_each_connection)} - {model}

    def models_for(self, key: Key) -> list[str]:
        named = sorted(name for name in key.models if not name.endswith("/*") and self.routes.find(name))
        return list(dict.fromkeys([*filter(key.allows, self.routes.names()), *named]))
