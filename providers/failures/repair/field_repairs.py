"""What to do about one field that a rejection names: move its value, rename it, or drop it."""

import re
from collections.abc import Iterator
from typing import Literal

from msgspec.structs import replace

from providers.failures.quotes import Sent
from providers.failures.repair import statements as says
from providers.failures.repair.edits import Edit, label
from providers.failures.repair.fields import (
    BUDGETS,
    EFFORTS,
    KNOWN,
    LEVELS,
    REASONING,
    ROUTING,
    STOPS,
    TOKEN_LIMITS,
    TUNING,
    Field,
    asks_for_reasoning,
    is_off,
    plain,
)
from providers.failures.repair.rejection import words
from providers.failures.repair.repairs import Repair
from providers.failures.repair.respelling import respellings
from providers.wire.conversation import EFFORT_BUDGETS, Thinking
from providers.wire.json import Json

LEAST_BUDGET = 128  # that a Gemini model which must think will take
ROOM_TO_ANSWER = 1024  # tokens; with fewer left, another target is better than a cut reply
_WHAT_IS_LEFT = words(r"afford|credit|remaining|\b(inputs?|prompt)\W? tokens")
_NEXT_LEVEL = {"none": "low", "minimal": "low", "medium": "high", "xhigh": "high", "max": "high"}
# Where the operator has set one of these quirks, it decides whether the field is sent.
_QUIRK_FOR = {"cachecontrol": "cache_breakpoints", "reasoningcontent": "reasoning_content"}
_NEUTRAL = {"topp": 1, "frequencypenalty": 0, "presencepenalty": 0}  # as good as absent


class FieldRepairs:
    """The repairs for the fields of one rendered request."""

    def __init__(self, body: Json, fields: list[Field], sent: Sent, chosen_quirks: frozenset[str]) -> None:
        self.body, self._fields, self._sent, self._chosen_quirks = body, fields, sent, chosen_quirks

    def for_field(self, field: Field, text: str, about: list[Field]) -> Iterator[Repair]:
        yield from respellings(field, text, self.body)
        if field.name in TOKEN_LIMITS and field.is_setting and field.value is not None:
            yield from self._for_token_limit(field, text, about)
        elif field.path == ("stream",) and field.value is True and _forbids(text):
            yield Repair(edits=(Edit.of("replace", field, False), Edit("drop", ("stream_options",))), scope="request")
        elif not field.is_essential and field.is_setting:
            yield from self._for_setting(field, text)
        elif not field.is_essential and (field.is_idle or says.UNSUPPORTED.search(text)):
            yield from self._without_inner(field, is_refused=bool(says.UNSUPPORTED.search(text)))

    def _for_token_limit(self, field: Field, text: str, about: list[Field]) -> Iterator[Repair]:
        other = says.name_to_use(text) or ""
        bound = says.bound_for(field.value, text) if type(field.value) is int else None
        budget = next((each for each in about if each.name in BUDGETS and type(each.value) is int), None)
        if type(field.value) is int and field.value <= 0:  # as some clients say "no limit"
            yield Repair(edits=(Edit.of("drop", field, this_value=True),))
        elif bound and type(bound[1]) is int and bound[1] > 0 and bound[0] == "at_most":
            if not _WHAT_IS_LEFT.search(text):
                yield Repair("max_output_tokens", bound[1])
            elif bound[1] >= ROOM_TO_ANSWER:
                yield Repair("max_output_tokens", bound[1], scope="request")
        elif bound and bound[0] == "at_least" and not budget and bound[1] <= LEAST_BUDGET:
            yield Repair(edits=(Edit.of("at_least", field, bound[1]),))
        elif budget and type(field.value) is int and budget.value >= field.value:
            yield Repair(edits=(Edit.of("at_most", budget, field.value * 3 // 4),), scope="request")
        elif says.UNSUPPORTED.search(text) or plain(other) in TOKEN_LIMITS:
            if field.path[0] in ("max_tokens", "max_completion_tokens") and other != "max_output_tokens":
                name = "max_tokens" if field.path[0] == "max_completion_tokens" else "max_completion_tokens"
                yield Repair("token_limit_field", name, scope="model")
            elif len(field.path) == 1 and "messages" in self.body:  # a spelling of the client's own
                has_limit = any(self.body.get(name) for name in ("max_tokens", "max_completion_tokens"))
                edit = Edit.of("drop", field) if has_limit else Edit.of("rename", field, "max_tokens")
                yield Repair(edits=(edit,), scope="request")
            elif plain(other) in TOKEN_LIMITS - {field.name}:
                yield Repair(edits=(Edit.of("rename", field, other),))

    def _for_setting(self, field: Field, text: str) -> Iterator[Repair]:
        value, is_unsupported = field.value, bool(says.UNSUPPORTED.search(text))
        level = value.lower() if isinstance(value, str) and value.lower() in LEVELS else None
        is_about_value = bool(says.ABOUT_VALUE.search(text)) or _quotes(text, value)
        if field.name == "store" and value is False and (is_about_value or says.CONDITIONAL.search(text)):
            return  # without it, the provider would store the request
        if field.name == ROUTING and not says.UNKNOWN.search(text):
            return
        if field.is_essential_if_set and value and "requires" in text:
            return  # its absence means the same, and would be refused too
        if level and (nearest := says.nearest_level(level, text)):
            yield self.remembered(Edit.of("replace", field, _in_case_of(value, nearest), this_value=True), text)
        # Another tier has another price, which is not the gateway's to choose.
        is_word = isinstance(value, str) and field.name in TUNING - {"servicetier"} and not level
        if is_word and (only := says.only_choice(text)) and self.is_upstreams(only):
            yield self.remembered(Edit.of("replace", field, only, this_value=True), text)
        if type(value) in (int, float) and field.name != "seed" and (bound := says.bound_for(value, text)):
            limit = self.body.get("max_tokens")
            if field.name == "budgettokens" and type(limit) is int and bound[1] >= limit:
                yield self._dropped(field, text, is_lasting=False)  # the limit leaves no room to think
                return
            is_neutral = _NEUTRAL.get(field.name) == value
            edit = Edit.of("drop", field, this_value=True) if is_neutral else Edit.of(bound[0], field, bound[1])
            yield self.remembered(edit, text)
            return
        if isinstance(value, list):
            yield from self._for_list(field, text)
        if field.name in REASONING or field.path[-2:] == ("thinking", "type"):
            yield from self._for_reasoning(field, text, level)
        if (name := says.name_to_use(text)) and self._may_rename(field, name):
            yield Repair(edits=(Edit.of("rename", field, name),))
        has_one_value = type(value) in (int, float) and says.names_one_number(text)
        is_refused = (
            is_unsupported
            or has_one_value
            or value is None
            or (field.is_idle and field.is_essential_if_set)
            or "too long" in text
        )
        is_unlisted = isinstance(value, str) and field.name not in EFFORTS and says.CHOICES.search(text)
        if is_refused or is_unlisted:
            yield self._dropped(field, text, is_lasting=has_one_value or not is_about_value)
        elif (
            (field.name in REASONING and not isinstance(value, str))
            or level
            or field.path[-2:] == ("thinking", "type")
            or (field.name in TUNING and type(value) in (int, float) and not says.states_a_bound(text))
        ):
            yield self._dropped(field, text, is_lasting=False)

    def _may_rename(self, field: Field, name: str) -> bool:
        renamed = Field((*field.path[:-1], *name.split(".")), field.value)
        if not re.search("[_.]", name) or renamed.is_essential or not self.is_upstreams(name):
            return False
        names = {field.name, renamed.name}
        takes_same_values = names <= EFFORTS or names <= BUDGETS or not names & (REASONING | {"type"})
        return takes_same_values and all(each.path != renamed.path for each in self._fields)

    def _for_list(self, field: Field, text: str) -> Iterator[Repair]:
        if field.name in STOPS:
            if (bound := says.bound_for(len(field.value), text)) and bound[0] == "at_most" and bound[1] >= 1:
                yield Repair(edits=(Edit.of("at_most", field, int(bound[1])),))
        elif item := next((item for item in field.value[:20] if _quotes(text, item)), None):
            yield Repair(edits=(replace(Edit.of("drop_item", field), given=label(item)),))

    def _for_reasoning(self, field: Field, text: str, level: str | None) -> Iterator[Repair]:
        """Keeps as much of the wish for reasoning, or for none, as the model allows."""
        value, other = field.value, plain((says.name_to_use(text) or "").rpartition(".")[2])
        is_refused = says.UNSUPPORTED.search(text) and not says.CONDITIONAL.search(text)
        if field.name in BUDGETS and value == 0 and (_quotes(text, 0) or "thinking mode" in text):
            yield Repair(edits=(Edit.of("replace", field, LEAST_BUDGET, this_value=True),))
        elif level in _NEXT_LEVEL and (_quotes(text, value) or (level == "none" and "disabl" in text)):
            assert level
            step = _in_case_of(value, _NEXT_LEVEL[level])
            yield self.remembered(Edit.of("replace", field, step, this_value=True), text)
        elif (field.name in BUDGETS or value in ("enabled", "disabled")) and (is_refused or other in EFFORTS):
            yield Repair("thinking_style", "effort")
            if field.name == "thinkingbudget" and len(field.path) > 1 and type(value) is int and value >= 0:
                effort = Thinking(budget=value).as_effort() if value else "minimal"
                yield _converted(field, "thinkingLevel", str(effort).upper())
        elif (field.name == "thinkinglevel" or value == "adaptive") and (is_refused or "enabled" in text):
            yield Repair("thinking_style", "budget")
            if level:
                yield _converted(field, "thinkingBudget", EFFORT_BUDGETS[level])  # type: ignore[index]

    def _without_inner(self, field: Field, *, is_refused: bool) -> Iterator[Repair]:
        """Drops a field from every message, part or tool that has it."""
        if (quirk := _QUIRK_FOR.get(field.name)) in self._chosen_quirks:
            return
        # Where its content is essential, only an empty one may go.
        alike = [each for each in self._fields if each.name == field.name and not each.is_essential]
        edits = (
            Edit.of("drop_empty" if each.is_essential_if_set or not is_refused else "drop", each)
            for each in (alike if quirk or field.name == "id" else [field])
        )
        yield Repair(edits=tuple(edits))

    def _dropped(self, field: Field, text: str, *, is_lasting: bool) -> Repair:
        if field.path[-1] in ("type", "budget_tokens") and len(field.path) > 1:  # its object is invalid without it
            field, is_lasting = next(each for each in self._fields if each.path == field.path[:-1]), False
        is_special = field.value is None or (field.name in REASONING and is_off(field.value))
        edit = Edit.of("drop", field, this_value=is_special or field.is_essential_if_set)
        return self.remembered(edit, text) if is_lasting else Repair(edits=(edit,), scope="request")

    def remembered(self, edit: Edit, text: str) -> Repair:
        """A repair for the key's later requests, as far as they are like this one in what may have mattered."""
        beside: list[Literal["tools", "reasoning"]] = []
        name = plain(edit.path[-1])
        if name in TUNING - REASONING and asks_for_reasoning(self.body):
            beside.append("reasoning")
        if self.body.get("tools") and re.search(r"\btools?\b|function", text, re.IGNORECASE):
            beside.append("tools")
        is_explained = "tools" in beside or ("reasoning" in beside and re.search("thinking|reasoning", text))
        is_lasting = (is_explained and "tool_choice" not in text) or not says.CONDITIONAL.search(text)
        return Repair(edits=(edit,), scope="key" if is_lasting else "request", beside=tuple(beside))

    def is_upstreams(self, word: object) -> bool:
        """Whether a word from the rejection may be sent and stored: it is short, and not quoted from the request."""
        if not isinstance(word, str):
            return isinstance(word, bool | int)
        return plain(word) in KNOWN or (bool(re.fullmatch(r"[\w.]{1,40}", word)) and not self._sent.has_phrase(word))


def _converted(field: Field, name: str, value: object) -> Repair:
    renamed = field._replace(path=(*field.path[:-1], name))
    edits = Edit.of("rename", field, name, this_value=True), Edit.of("replace", renamed, value, this_value=True)
    return Repair(edits=edits)


def _forbids(text: str) -> bool:
    return bool(says.UNSUPPORTED.search(text)) or "must be verified" in text


def _quotes(text: str, value: object) -> bool:
    if not isinstance(value, str | int | float) or not 0 < len(shown := str(value)) <= 60:
        return False
    return re.search(rf"(?<![\w-]){re.escape(shown)}(?![\w-]|\.\d)", text, re.IGNORECASE) is not None


def _in_case_of(model: str, word: str) -> str:
    return word.upper() if model.isupper() else word
