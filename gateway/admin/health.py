"""The health of connections and targets in a word, from the stored holds that all processes share."""

from collections.abc import Iterable
from typing import NamedTuple

from django.db.models import F, QuerySet
from django.template.defaultfilters import pluralize

from combos.models import Combo
from gateway.templatetags.figures import time_left
from providers.models import Connection, HoldRow
from providers.targets import Sources, split_target


class State(NamedTuple):
    text: str
    tone: str
    reason: str = ""


READY = State("Ready", "good", "Nothing holds it.")
_NESTED = State("Combo", "plain", "Its own targets stand in here.")


def with_holds(connections: QuerySet[Connection]) -> QuerySet[Connection]:
    return connections.select_related("cooldown").prefetch_related("lockout_set")


def of_connection(connection: Connection) -> State:
    state = _of_model(connection, None)
    locked = [lockout for lockout in connection.lockout_set.all() if time_left(lockout.until)]
    if state is READY and locked:
        return State(f"{len({lockout.model for lockout in locked})} locked out", "warn", ", ".join(map(str, locked)))
    return state


def of_targets(targets: Iterable[str]) -> dict[str, State]:
    names = {target: split_target(target)[0] for target in targets}
    connections = Connection.objects.defer("listed_models", "quirks")
    named = connections.filter(name__in=names.values()) | connections.filter(provider__in=names.values())
    sources = Sources((row.name, row.provider, row) for row in with_holds(named))
    nested = Combo.objects.filter(name__in=names).exclude(targets__target=F("name"))  # that one lists the real model
    combos = set(nested.values_list("name", flat=True))
    return {
        target: _NESTED if target in combos else _of_target(target, sources.find(source) or [])
        for target, source in names.items()
    }


def _of_target(target: str, connections: list[Connection]) -> State:
    _, model = split_target(target)
    states = [_of_model(connection, model) for connection in connections]
    if len(states) <= 1:
        return states[0] if states else State("No connection", "bad", "This provider has no connection.")
    ready = states.count(READY)
    return State(f"{ready} of {len(states)} ready", "good" if ready == len(states) else "warn" if ready else "bad")


def _of_model(connection: Connection, model: str | None) -> State:
    if not connection.enabled:
        return State("Disabled", "plain", "The connection is switched off.")
    lockouts = [lockout for lockout in connection.lockout_set.all() if lockout.model == model]
    holds: list[HoldRow] = [lockout for lockout in lockouts if not lockout.key]
    holds += [connection.cooldown] if hasattr(connection, "cooldown") else []
    if not holds:
        reasons = [f"{each.key}: {each.reason}" for each in lockouts if time_left(each.until)]
        return (
            State(f"Held for {len(reasons)} key{pluralize(reasons)}", "warn", " ".join(reasons)) if reasons else READY
        )
    hold = max(holds, key=lambda hold: hold.until)
    if left := time_left(hold.until):
        return State(f"Held for {left}", "bad", hold.reason)
    return State("On trial", "warn", f"The next request shows whether it has recovered. {hold.reason}")
