"""The whole set-up as one immutable value. Requests read this, never the database."""

import math
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property

from combos.models import Combo
from combos.routes import Route, Routes
from gateway.limits.scopes import KEY, Allowance, Scope
from gateway.models import ClientKey
from providers.models import Connection
from providers.targets import MAX_TARGET_NAME
from providers.upstream import Account
from providers.wire.errors import Category, Problem


@dataclass(frozen=True)
class Key:
    """A client key, as requests see it."""

    name: str
    models: frozenset[str] = frozenset()  # empty allows all
    allowances: tuple[Allowance, ...] = ()  # every set of limits that its requests count against
    expires_at: float = math.inf
    revoked: bool = False

    is_authenticated = True  # DRF asks this of `request.user`

    @classmethod
    def of(cls, row: ClientKey) -> "Key":
        limits = row.requests_per_minute, row.tokens_per_minute, row.budget_usd
        own = Allowance(Scope(KEY, row.name), *limits, row.budget_period)
        return cls(
            row.name,
            frozenset(row.models),
            (own,) if any(limit is not None for limit in limits) else (),
            row.expires_at.timestamp() if row.expires_at else math.inf,
            row.revoked,
        )

    @cached_property
    def has_budget(self) -> bool:
        return any(allowance.budget_usd is not None for allowance in self.allowances)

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
        """Raises a Problem for an unknown name, suggesting similar ones that the key may use."""
        route = self.routes.find(model) if len(model) <= MAX_TARGET_NAME else None
        if route is None:
            shown = model[:MAX_TARGET_NAME]
            near = get_close_matches(shown, self._names_like(key, shown), cutoff=0.5)
            hint = f"Did you mean {' or '.join(map(repr, near))}?" if near else "GET /v1/models lists the names."
            raise Problem(Category.MODEL_NOT_FOUND, f"There is no combo or connection/model named {shown!r}. {hint}")
        return route

    def _names_like(self, key: Key, model: str) -> set[str]:
        _, slash, rest = model.partition("/")
        on_each_connection = (f"{name}/{rest}" for name in self.routes.accounts if slash and rest)
        return {*self.models_for(key), *filter(key.allows, on_each_connection)} - {model}

    def models_for(self, key: Key) -> list[str]:
        named = sorted(name for name in key.models if not name.endswith("/*") and self.routes.find(name))
        return list(dict.fromkeys([*filter(key.allows, self.routes.names()), *named]))
