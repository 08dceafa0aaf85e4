"""What a target, or an entry in a list of allowed models, is called after a rename. Nothing here reads the database."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from combos.names import filled, is_pattern, matches, names_combo, rest_of
from combos.routes import LONG_CONTEXT
from combos.validation import Directory
from providers.targets import split_target


@dataclass(frozen=True)
class Rename:
    old: str
    new: str
    before: Directory

    def target(self, target: str, owner: str) -> str:
        """The new name of a target of the combo `owner`."""
        raise NotImplementedError

    def allowed(self, models: Iterable[str]) -> list[str]:
        """A list that allows what this one allowed."""
        return list(dict.fromkeys(name for model in models for name in self._allowed(model)))

    def _allowed(self, model: str) -> Iterator[str]:
        raise NotImplementedError

    def _combo_for(self, model: str) -> str:
        """The combo that answers to this name, in the order of `Routes.find`. It is empty if none does."""
        if model in self.before.combos:
            return model
        pattern = next((each for each in self.before.patterns if matches(model, each)), "")
        is_direct = pattern and "/" not in pattern and self.before.problem_with(model) is None
        return "" if is_direct or is_pattern(model) else pattern


class ConnectionRename(Rename):
    def model(self, name: str) -> str:
        """The new name of a connection/model."""
        source, model = split_target(name)
        return f"{self.new}/{model}" if source == self.old and model else name

    def target(self, target: str, owner: str) -> str:
        return target if names_combo(target, owner, self.before.combos) else self.model(target)

    def _allowed(self, model: str) -> Iterator[str]:
        if model == f"{self.old}/*":
            if self.before.prefixes[self.old]:
                yield model  # it allows those combos too
            yield self.model(model)
        else:
            yield model if self._combo_for(model) else self.model(model)


class ComboRename(Rename):
    def target(self, target: str, owner: str) -> str:
        return self.new if target == self.old and names_combo(target, owner, self.before.combos) else target

    def _allowed(self, model: str) -> Iterator[str]:
        name = model if model in self.before.combos else model.removesuffix(LONG_CONTEXT)
        owner, slash, _ = self.old.partition("/")
        if slash and model == f"{owner}/*":  # it allows every combo and model under that name
            allows_more = self.before.prefixes[owner] > 1 or self.before.problem_with(f"{owner}/model") is None
            if model != self.old or allows_more:
                yield model
            if not self.new.startswith(f"{owner}/") or model == self.old:
                yield self.new
        elif self._combo_for(name) != self.old:
            yield model
        elif name == self.old:
            yield self.new + model.removeprefix(name)
        else:
            yield filled(self.new, rest_of(name, self.old)) + model.removeprefix(name)
