"""Turns a rejection into the repairs that it asks for, the likeliest first."""

import re
from collections.abc import Iterator

from providers.failures.failure import Failure
from providers.failures.quotes import Sent
from providers.failures.repair import statements as says
from providers.failures.repair.edits import Edit, label
from providers.failures.repair.field_repairs import FieldRepairs
from providers.failures.repair.fields import (
    BUDGETS,
    EACH,
    EFFORTS,
    LEVELS,
    REASONING,
    TUNING,
    Field,
    fields_of,
    plain,
)
from providers.failures.repair.rejection import Complaint, complaints, words
from providers.failures.repair.repairs import Repair
from providers.failures.repair.wordings import worded_repairs
from providers.wire.json import Json, loads, to_text
from providers.wire.messages.outline import is_billing_line

_TOO_STRICT = words(r"strict|invalid schema|schemas? (\w{1,12} ){0,2}too|too (many optional|complex)|grammar")
_ABOUT_CONTENT = words(
    r"(?<![a-z])(image|audio|video|file|document|url|prompt|tool|function|content|schema|role|item|messages\b)",
    r"not found",
)
_TOO_COMPLEX = words(r"(schema|grammar).{0,80}too (many|complex|large)|too many optional")
_NEEDS_OBJECT = words(r"schema must be a json schema of .{0,12}object")
_ABOUT_OUTPUT = words(r"response.?(format|mime)|text.format|json.(mode|object)|structured output")
_ABOUT_TOOLS = words(r"\b(tools?|functions?)\b")
_ABOUT_TOOL_SCHEMA = words(r"\b(tools?|functions?|parameters)\b.{0,120}schema|schema for (function|tool)|\.parameters")
_CLASHES_WITH_THINKING = words(r"(incompatible|not support).{0,60} (with|when|in) thinking")
_NEEDS_EARLIER_THINKING = words(r"\.thinking\W.{0,40}must be passed back|missing .?thinking.? block")
_NEEDS_WORD_JSON = words(r"contain the word \W{0,2}json")
_UNPARSED = words(r"deserializ|unmarshal|did not match any")
MAX_EDITS = 20  # each is a pass over the request


class Proposals:
    """The repairs for one rejection of one rendered request."""

    def __init__(self, failure: Failure, body: bytes, chosen_quirks: frozenset[str]) -> None:
        self.body: Json = loads(body)
        self._message, self._sent, self._fields = failure.message, Sent(body), fields_of(self.body)
        self._each = FieldRepairs(self.body, self._fields, self._sent, chosen_quirks)
        self._complaints = complaints(failure.message, failure.param, self._fields)
        self._is_about_content = _ABOUT_CONTENT.search(f"{failure.code} {failure.message}")
        self.worded = worded_repairs(failure.message, self._sent)

    @property
    def is_understood(self) -> bool:
        """Whether the rejection says what it is about, even if nothing can be done about that."""
        return bool(self.worded or self._is_about_content) or any(complaint.about for complaint in self._complaints)

    def __iter__(self) -> Iterator[Repair]:
        yield from self.worded
        if "invalid beta flag" in self._message and (betas := self.body.get("anthropic_beta")):  # Bedrock names none
            yield Repair(edits=(Edit.of("drop", Field(("anthropic_beta",), betas), this_value=True),))
        if says.NEEDS_STREAM.search(self._message):
            yield Repair("always_stream", True)
        if _NEEDS_WORD_JSON.search(self._message):
            history = "input" if "input" in self.body else "messages"
            yield Repair(edits=(Edit("instruct", (history,), "Answer in JSON."),), scope="request")
        if "x-anthropic-billing-header" in self._message and isinstance(system := self.body.get("system"), list):
            lines = [block for block in system if isinstance(block, dict) and is_billing_line(block.get("text"))]
            edits = (Edit("drop_item", ("system",), given=label(block)) for block in lines[:MAX_EDITS])
            yield Repair(edits=tuple(edits), scope="request")
        yield from self._for_schemas()
        clashes_with_thinking = _CLASHES_WITH_THINKING.search(self._message)
        if clashes_with_thinking and "tool_choice" in self._message and self.body.get("enable_thinking") is True:
            yield Repair(edits=(Edit("set", ("enable_thinking",), False),), scope="request")
        choices = [list(self._for_complaint(complaint)) for complaint in self._complaints]
        firsts = [repairs[0] for repairs in choices if repairs and repairs[0].edits]
        if len(firsts) > 1:  # a validator lists all its complaints, and one attempt can meet them all
            yield _joined(firsts)
        yield from (repair for repairs in choices for repair in repairs)
        yield from self._plainer_tools()
        # Some models think unless they are told not to, so dropping the setting is not enough.
        thinks_unasked = clashes_with_thinking and "thinking" not in self.body
        if "messages" in self.body and (thinks_unasked or _NEEDS_EARLIER_THINKING.search(self._message)):
            yield Repair(edits=(Edit("set", ("thinking",), {"type": "disabled"}),), scope="request")
        if _UNPARSED.search(self._message):  # typed parsers often refuse a null without saying where
            inner = (field for field in self._fields if field.path[:-1] in (("messages", EACH), ("input", EACH)))
            nulls = [Edit.of("drop", field._replace(value=None), this_value=True) for field in inner]
            yield Repair(edits=tuple(nulls[:MAX_EDITS]), scope="request")

    def lowering_effort(self) -> tuple[Edit, ...]:
        """Edits that send the newest effort levels, which many servers do not know, as high."""
        efforts = (field for field in self._fields if field.is_setting and field.name in EFFORTS)
        return tuple(Edit.of("replace", each, "high") for each in efforts if each.value in ("xhigh", "max"))

    def _for_schemas(self) -> Iterator[Repair]:
        """Gives up the provider's enforcement of schemas. The gateway validates the reply in its place."""
        message, in_prompt = self._message, Repair("schema_in_prompt", True, scope="request")
        of_tools, of_output = _ABOUT_TOOLS.search(message), _ABOUT_OUTPUT.search(message)
        is_refused = says.UNSUPPORTED.search(message) or says.CLASH.search(message)
        if of_tools and of_output and is_refused and self.body.get("tools"):
            yield Repair("schema_in_prompt", True, beside=("tools",))
        if _NEEDS_OBJECT.search(message) and not of_tools:
            yield in_prompt
        is_unknown = says.UNKNOWN.search(message) and re.search(r"\bstrict\b(?! mode)", message)
        if _TOO_STRICT.search(message) and not is_unknown:
            strict = [field for field in self._fields if field.name == "strict" and field.value is True]
            tools = tuple(Edit.of("replace", each, False, this_value=True) for each in strict if not each.is_setting)
            output = tuple(Edit.of("replace", each, False) for each in strict if each.is_setting)
            if tools and (of_tools or not of_output):
                yield Repair(edits=tools, scope="request")
            if output and (of_output or not of_tools):
                yield Repair(edits=output, scope="request")
        if _TOO_COMPLEX.search(message):
            yield in_prompt

    def _plainer_tools(self) -> Iterator[Repair]:
        """Sends the tools' schemas in a form that means the same, if the rejection is about one."""
        if _ABOUT_TOOL_SCHEMA.search(self._message):
            of_tools = (field for field in self._fields if field.path[0] == "tools")
            schemas = [field for field in of_tools if field.name in ("parameters", "inputschema")]
            yield Repair(edits=tuple(Edit.of("plain_schema", field) for field in schemas[:MAX_EDITS]))

    def _for_complaint(self, complaint: Complaint) -> Iterator[Repair]:
        text, about = complaint.text, complaint.about
        yield from self._as_dictated(text, about)
        if says.CLASH.search(text) and len(clashing := [field for field in about if not field.is_essential]) > 1:
            # Of temperature and top_p, or of a level and a budget, the first says more plainly what is wanted.
            last = max(reversed(clashing), key=lambda field: field.name == "topp" or field.name in BUDGETS)
            yield Repair(edits=(Edit.of("drop", last),), scope="request")
        choices = [list(self._each.for_field(field, text, about)) for field in about]
        drops = [
            each[0] for each in choices if each and each[0].edits and each[0].edits[0].action in ("drop", "rename")
        ]
        if len(drops) > 1 and says.UNSUPPORTED.search(text) and not says.CONDITIONAL.search(text):
            yield _joined(drops)
        yield from (repair for repairs in choices for repair in repairs)

    def _as_dictated(self, text: str, about: list[Field]) -> Iterator[Repair]:
        """Repairs for a rejection that spells out what to send."""
        if stated := says.object_to_use(text):
            field = next((field for field in self._fields if field.is_setting and field.path[-1] == stated[0]), None)
            if field and field.name in TUNING and all(map(self._each.is_upstreams, (*stated[1], *stated[1].values()))):
                yield Repair(edits=(Edit.of("replace", field, stated[1], this_value=True),))
        if (assigned := says.value_to_set(text)) and plain(assigned[0]) in TUNING | {"store"}:
            name, value = assigned
            # A request is never stored against its wish.
            if value is False or (plain(name) in REASONING and (value is True or value in LEVELS)):
                absent = Field((name[0].lower() + name[1:],), None)  # the name may open a sentence
                field = next((field for field in about if field.name == plain(name)), absent)
                yield self._each.remembered(Edit.of("set", field, value), text)


def _joined(repairs: list[Repair]) -> Repair:
    edits = {to_text(edit): edit for repair in repairs for edit in repair.edits}
    is_lasting = all(repair.scope != "request" for repair in repairs)
    beside = tuple(sorted({name for repair in repairs for name in repair.beside}))
    return Repair(edits=tuple(edits.values())[:MAX_EDITS], scope="key" if is_lasting else "request", beside=beside)
