"""Combos with their targets resolved, as part of a process's snapshot."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from combos.models import Combo, Target
from providers.targets import Sources, is_model_name, split_target
from providers.upstream import Account, Upstream

_DEFAULTS = Combo()


@dataclass(frozen=True)
class Member:
    """One listed target: a connection's model, a provider's pool or a nested route. With none, it names nothing."""

    name: str
    weight: int = 1
    upstreams: tuple[Upstream, ...] = ()
    nested: "Route | None" = None


@dataclass(frozen=True, eq=False)
class Route:
    """What a client's `model` stands for. Only the outermost route's settings govern attempts."""

    name: str
    settings: Combo
    members: tuple[Member, ...]

    @cached_property
    def upstreams(self) -> tuple[Upstream, ...]:
        """Every upstream that the route can reach, in the listed order."""
        reached = (member.nested.upstreams if member.nested else member.upstreams for member in self.members)
        return tuple({upstream.name: upstream for upstreams in reached for upstream in upstreams}.values())

    @cached_property
    def balances(self) -> bool:
        """Whether the route spreads requests over several upstreams, so that session affinity applies."""
        chooses = self.settings.strategy != Combo.Strategy.PRIORITY and len(self.members) > 1
        return chooses or any(len(m.upstreams) > 1 or (m.nested and m.nested.balances) for m in self.members)


class Routes:
    def __init__(self, accounts: Iterable[Account], combos: Mapping[Combo, Sequence[Target]]) -> None:
        self.accounts = {account.name: account for account in accounts}
        self._sources = Sources((name, account.provider.id, account) for name, account in self.accounts.items())
        self._listed = {combo.name: (combo, targets) for combo, targets in combos.items()}
        self.combos: dict[str, Route] = {}
        for name in self._listed:
            self._combo(name, ())
        self._direct = lru_cache(maxsize=1024)(self._direct_route)

    def find(self, model: str) -> Route | None:
        return self.combos.get(model) or self._direct(model)

    def names(self) -> list[str]:
        """The combos, and each model that an enabled connection has a profile of or has listed."""
        enabled = (account for account in self.accounts.values() if account.enabled)
        direct = {
            f"{account.name}/{model}" for account in enabled for model in (*account.profiles, *account.listed_models)
        }
        return [*sorted(self.combos), *sorted(direct)]

    def _direct_route(self, model: str) -> Route | None:
        upstreams = self._upstreams(model)
        return Route(model, _DEFAULTS, (Member(model, upstreams=upstreams),)) if upstreams else None

    def _upstreams(self, target: str) -> tuple[Upstream, ...]:
        source, model = split_target(target)
        accounts = self._sources.find(source) if is_model_name(model) else None
        return tuple(account.upstream(model) for account in accounts or ())

    def _combo(self, name: str, parents: tuple[str, ...]) -> Route | None:
        # Validation refuses cycles, but two saves at once could still make one.
        if name not in self.combos and name in self._listed and name not in parents:
            settings, targets = self._listed[name]
            members = tuple(
                Member(row.target, row.weight, self._upstreams(row.target), self._combo(row.target, (*parents, name)))
                for row in targets
            )
            self.combos[name] = Route(name, settings, members)
        return self.combos.get(name)
