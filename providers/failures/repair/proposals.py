"""Turns a rejection into the repairs that it asks for, the likeliest first."""

import re
from collections.abc import Iterator
from typing import Literal

from msgspec.structs import replace

from providers.failures.failure import Failure
from providers.failures.quotes import Sent
from providers.failures.repair import statements as says
from providers.failures.repair.edits import Edit, label
from providers.failures.repair.fields import (
    BUDGETS,
    EFFORTS,
    KNOWN,
    LEVELS,
    REASONING,
    STOPS,
    TOKEN_LIMITS,
    TUNING,
    Field,
    asks_for_reasoning,
    fields_of,
    plain,
)
from providers.failures.repair.rejection import Complaint, complaints, words
from providers.failures.repair.repairs import Repair
from providers.failures.repair.wordings import worded_repairs
from providers.wire.conversation import EFFORT_BUDGETS, Thinking
from providers.wire.json import Json, loads, to_text

LEAST_BUDGET = 128  # that a Gemini model which must think will take
_NEXT_LEVEL = {"none": "low", "minimal": "low", "medium": "high", "xhigh": "high", "max": "high"}
# Where the operator has set one of these quirks, it decides whether the field is sent.
_QUIRK_FOR = {"cachecontrol": "cache_breakpoints", "reasoningcontent": "reasoning_content"}
_TOO_STRICT = words(r"strict|invalid schema|schemas? (\w{1,12} ){0,2}too|too (many optional|complex)|grammar")
_ABOUT_CONTENT = words(
    r"(?<![a-z])(image|audio|video|file|document|url|prompt|tool|function|content|schema|role|item|messages\b)",
    r"not found",
)
_TOO_COMPLEX = words(r"too (many|complex|large)|compil")


class Proposals:
    """The repairs for one rejection of one rendered request."""

    def __init__(self, failure: Failure, body: bytes, chosen_quirks: frozenset[str]) -> None:
        self._chosen_quirks = chosen_quirks
        self.body: Json = loads(body)
        self._message, self._sent, self._fields = failure.message, Sent(body), fields_of(self.body)
        self._complaints = complaints(failure.message, failure.param, self._fields)
        self._is_about_content = _ABOUT_CONTENT.search(f"{failure.code} {failure.message}")
        self.worded = worded_repairs(failure.message, self._sent)

    @property
    def is_understood(self) -> bool:
        """Whether the rejection says what it is about, even if nothing can be done about that."""
        return bool(self.worded or self._is_about_content) or any(complaint.about for complaint in self._complaints)

    def __iter__(self) -> Iterator[Repair]:
        yield from self.worded
        if says.NEEDS_STREAM.search(self._message):
            yield Repair("always_stream", True)
        if _TOO_STRICT.search(self._message):
            yield from self._less_strict()
        choices = [list(self._for_complaint(complaint)) for complaint in self._complaints]
        firsts = [repairs[0] for repairs in choices if repairs and repairs[0].edits]
        if len(firsts) > 1:  # a validator lists all its complaints, and one attempt can meet them all
            yield _joined(firsts)
        yield from (repair for repairs in choices for repair in repairs)

    def _less_strict(self) -> Iterator[Repair]:
        """Gives up the provider's enforcement of schemas. The gateway then checks the reply itself."""
        strict = [field for field in self._fields if field.name == "strict" and field.value is True]
        tools = tuple(Edit.of("replace", each, False, this_value=True) for each in strict if not each.is_setting)
        output = tuple(Edit.of("replace", each, False) for each in strict if each.is_setting)
        repairs = [Repair(edits=edits, scope="request") for edits in (tools, output) if edits]
        yield from reversed(repairs) if re.search("response_format|text.format", self._message) else repairs
        if _TOO_COMPLEX.search(self._message):
            yield Repair("schema_in_prompt", True, scope="request")

    def _for_complaint(self, complaint: Complaint) -> Iterator[Repair]:
        text, about = complaint.text, complaint.about
        yield from self._as_dictated(text, about)
        if says.CLASH.search(text) and len(clashing := [field for field in about if not field.is_essential]) > 1:
            # Of temperature and top_p, or of a level and a budget, the first says more plainly what is wanted.
            last = max(reversed(clashing), key=lambda field: field.name == "topp" or field.name in BUDGETS)
            yield Repair(edits=(Edit.of("drop", last),), scope="request")
        choices = [list(self._for_field(field, text, about)) for field in about]
        drops = [each[0] for each in choices if each and each[0].edits and each[0].edits[0].action == "drop"]
        if len(drops) > 1 and says.UNSUPPORTED.search(text) and not says.CONDITIONAL.search(text):
            yield _joined(drops)
        yield from (repair for repairs in choices for repair in repairs)

    def _as_dictated(self, text: str, about: list[Field]) -> Iterator[Repair]:
        """Repairs for a rejection that spells out what to send."""
        if stated := says.object_to_use(text):
            field = next((field for field in self._fields if field.is_setting and field.path[-1] == stated[0]), None)
            if field and field.name in TUNING and all(map(self._is_upstreams, (*stated[1], *stated[1].values()))):
                yield Repair(edits=(Edit.of("replace", field, stated[1], this_value=True),))
        if (assigned := says.value_to_set(text)) and plain(assigned[0]) in TUNING | {"store"}:
            name, value = assigned
            # A request is never stored against its wish.
            if value is False or (plain(name) in REASONING and (value is True or value in LEVELS)):
                field = next((field for field in about if field.name == plain(name)), Field((name,), None))
                yield self._remembered(Edit.of("set", field, value), text)

    def _for_field(self, field: Field, text: str, about: list[Field]) -> Iterator[Repair]:
        if field.name in TOKEN_LIMITS and field.is_setting and field.value is not None:
            yield from self._for_token_limit(field, text, about)
        elif field.path == ("stream",) and field.value is True and says.UNSUPPORTED.search(text):
            yield Repair(edits=(Edit.of("replace", field, False), Edit("drop", ("stream_options",))), scope="request")
        elif not field.is_essential and field.is_setting:
            yield from self._for_setting(field, text)
        elif not field.is_essential and (field.is_idle or says.UNSUPPORTED.search(text)):
            yield from self._without_inner(field, is_refused=bool(says.UNSUPPORTED.search(text)))

    def _for_token_limit(self, field: Field, text: str, about: list[Field]) -> Iterator[Repair]:
        other = says.name_to_use(text) or ""
        bound = says.bound_for(field.value, text) if type(field.value) is int else None
        budget = next((each for each in about if each.name in BUDGETS and type(each.value) is int), None)
        if bound and type(bound[1]) is int and bound[1] > 0 and bound[0] == "at_most":
            yield Repair("max_output_tokens", bound[1])
        elif bound and bound[0] == "at_least" and not budget and bound[1] <= LEAST_BUDGET:
            yield Repair(edits=(Edit.of("at_least", field, bound[1]),))
        elif budget and type(field.value) is int and budget.value >= field.value:
            yield Repair(edits=(Edit.of("at_most", budget, field.value * 3 // 4),), scope="request")
        elif says.UNSUPPORTED.search(text) or plain(other) in TOKEN_LIMITS:
            if field.path[0] in ("max_tokens", "max_completion_tokens") and other != "max_output_tokens":
                name = "max_tokens" if field.path[0] == "max_completion_tokens" else "max_completion_tokens"
                yield Repair("token_limit_field", name, scope="model")
            elif plain(other) in TOKEN_LIMITS - {field.name}:
                yield Repair(edits=(Edit.of("rename", field, other),))

    def _for_setting(self, field: Field, text: str) -> Iterator[Repair]:
        value, is_unsupported = field.value, bool(says.UNSUPPORTED.search(text))
        level = value.lower() if isinstance(value, str) and value.lower() in LEVELS else None
        is_about_value = bool(says.ABOUT_VALUE.search(text)) or _quotes(text, value)
        if field.name == "store" and value is False and (is_about_value or says.CONDITIONAL.search(text)):
            return  # without it, the provider would store the request
        if level and (nearest := says.nearest_level(level, text)):
            yield self._remembered(Edit.of("replace", field, _in_case_of(value, nearest), this_value=True), text)
        if type(value) in (int, float) and field.name != "seed" and (bound := says.bound_for(value, text)):
            yield self._remembered(Edit.of(bound[0], field, bound[1]), text)
            return
        if isinstance(value, list):
            yield from self._for_list(field, text)
        if field.name in REASONING or field.path == ("thinking", "type"):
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
        elif field.name in BUDGETS or level or field.path == ("thinking", "type"):
            yield self._dropped(field, text, is_lasting=False)

    def _may_rename(self, field: Field, name: str) -> bool:
        renamed = Field((*field.path[:-1], *name.split(".")), field.value)
        if not re.search("[_.]", name) or renamed.is_essential or not self._is_upstreams(name):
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
            yield self._remembered(Edit.of("replace", field, step, this_value=True), text)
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
            for each in (alike if quirk else [field])
        )
        yield Repair(edits=tuple(edits))

    def _dropped(self, field: Field, text: str, *, is_lasting: bool) -> Repair:
        if field.path[-1] == "type" and len(field.path) > 1:  # an object is nothing without its type
            field, is_lasting = next(each for each in self._fields if each.path == field.path[:-1]), False
        edit = Edit.of("drop", field, this_value=field.is_essential_if_set or field.value is None)
        return self._remembered(edit, text) if is_lasting else Repair(edits=(edit,), scope="request")

    def _remembered(self, edit: Edit, text: str) -> Repair:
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

    def _is_upstreams(self, word: object) -> bool:
        """Whether a word from the rejection may be sent and stored: it is short, and not quoted from the request."""
        if not isinstance(word, str):
            return isinstance(word, bool | int)
        return plain(word) in KNOWN or (bool(re.fullmatch(r"[\w.]{1,40}", word)) and not self._sent.has_phrase(word))


def _converted(field: Field, name: str, value: object) -> Repair:
    renamed = field._replace(path=(*field.path[:-1], name))
    edits = Edit.of("rename", field, name, this_value=True), Edit.of("replace", renamed, value, this_value=True)
    return Repair(edits=edits)


def _joined(repairs: list[Repair]) -> Repair:
    edits = {to_text(edit): edit for repair in repairs for edit in repair.edits}
    is_lasting = all(repair.scope != "request" for repair in repairs)
    beside = tuple(sorted({name for repair in repairs for name in repair.beside}))
    return Repair(edits=tuple(edits.values()), scope="key" if is_lasting else "request", beside=beside)


def _quotes(text: str, value: object) -> bool:
    if not isinstance(value, str | int | float) or not 0 < len(shown := str(value)) <= 60:
        return False
    return re.search(rf"(?<![\w-]){re.escape(shown)}(?![\w-]|\.\d)", text, re.IGNORECASE) is not None


def _in_case_of(model: str, word: str) -> str:
    return word.upper() if model.isupper() else word
