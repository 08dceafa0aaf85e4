"""The rules for a combo's targets and overrides. Nothing here reads the database."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from django.core.exceptions import ValidationError

from combos.names import WILDCARD, is_pattern, longest_first, matches, names_combo
from combos.overrides import Override, read_overrides
from providers.rules import quoted, storable_json, suggestion
from providers.targets import MAX_MODEL_NAME, Sources, is_model_name, split_target
from providers.wire.errors import InvalidRequest

MAX_NESTING = 5


@dataclass
class Directory:
    """The names that a target may use: as stored, or as they will be once a config file is applied."""

    connections: Collection[str]
    combos: Mapping[str, Sequence[str]]  # with the targets of each

    def is_routed(self, model: str) -> bool:
        """Whether a combo answers to this name, or is the wildcard of this name."""
        return model in self.combos or (not is_pattern(model) and any(matches(model, each) for each in self.patterns))

    def problem_with(self, target: str, owner: str = "") -> str | None:
        """Why `target`, of the combo `owner`, is neither a combo, nor connection/model, nor provider/model."""
        if names_combo(target, owner, self.combos):
            return None
        source, model = split_target(target)
        known = self._sources.find(source) is not None
        if "/" not in target:
            usage = f"Name a model on it, as {source}/MODEL." if known else "A model is written connection/model."
            return f"No combo is called {quoted(target)}.{suggestion(target, () if known else self.combos, usage)}"
        if not known:
            hint = suggestion(source, self._sources.names)
            return f"No connection or provider is called {quoted(source)}.{hint}"
        if not is_model_name(model) or model != model.strip():
            return f"Follow {source}/ directly with a model's name, of at most {MAX_MODEL_NAME} characters."
        return None

    def problems_of(self, combo: str) -> Iterator[tuple[int | None, str]]:
        """What is wrong with a combo's targets, each with the index of the target at fault, if one is."""
        if not self.combos[combo]:
            yield None, "A combo needs at least one target."
        for index, target in enumerate(self.combos[combo]):
            if problem := self.problem_with(target, combo):
                yield index, problem
            elif is_pattern(target) and not is_pattern(combo):
                yield index, "A target can be a wildcard only if the combo's name ends in * too."
            elif WILDCARD in target[:-1] and is_pattern(combo):
                yield index, "A * can only end a target, as in work/gpt-*."
        if problem := self._nesting_problem(combo):
            yield None, problem

    def _nesting_problem(self, combo: str) -> str | None:
        chain = _longest_chain(combo, self._children)
        if combo in chain[1:]:
            return f"Combos cannot form a cycle: {' -> '.join(chain)}."
        chain = _longest_chain(combo, self._parents)[:0:-1] + chain
        # A name that comes twice is some other combo's cycle, and is reported there.
        if len(set(chain)) == len(chain) > MAX_NESTING:
            return f"Combos can be nested at most {MAX_NESTING} deep: {' -> '.join(chain)}."
        return None

    @cached_property
    def patterns(self) -> list[str]:
        return longest_first(self.combos)

    @cached_property
    def prefixes(self) -> Counter[str]:
        """How many combos have each first part, of those with a slash in their name."""
        return Counter(split_target(name)[0] for name in self.combos if "/" in name)

    @cached_property
    def _sources(self) -> Sources[str]:
        return Sources((name, name, name) for name in self.connections)

    @cached_property
    def _children(self) -> dict[str, list[str]]:
        return {
            name: [target for target in targets if names_combo(target, name, self.combos)]
            for name, targets in self.combos.items()
        }

    @cached_property
    def _parents(self) -> dict[str, list[str]]:
        parents = defaultdict(list)
        for name, children in self._children.items():
            for child in children:
                parents[child].append(name)
        return parents


def _longest_chain(start: str, links: Mapping[str, Sequence[str]]) -> list[str]:
    """The longest chain of links from `start`. The search stops at a cycle or past the nesting limit."""
    chains = {start: [start]}
    for _ in range(MAX_NESTING):
        longer = {linked: [*chain, linked] for name, chain in chains.items() for linked in links.get(name, ())}
        if start in longer:
            return longer[start]
        chains = longer or chains
    return next(iter(chains.values()))


def check_overrides(overrides: object) -> None:
    storable_json(overrides)
    try:
        read_overrides(overrides)
    except InvalidRequest as error:
        unknown = re.search("unknown field `(.*?)`", error.message)
        names = Override.__struct_fields__
        hint = suggestion(unknown[1], names, f"Only these can be set: {', '.join(names)}.") if unknown else ""
        raise ValidationError(f"{error.message}.{hint}") from None
