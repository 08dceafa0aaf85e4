"""Rejections that a quirk repairs. This is how Turnout learns of a model, rather than guessing from its name.

A repair changes how a request is spelled or tuned, never what it asks: none removes content, tools or a schema.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from cachetools import TTLCache
from msgspec.structs import asdict, replace

from providers.clock import Clock
from providers.failures.wordings import ROLE_ORDER
from providers.upstream import Upstream
from providers.wire.quirks import LimitedQuirks, Quirks

REMEMBERED_SECONDS = 3600


class Repair(NamedTuple):
    quirk: str
    value: object
    lasting: bool = True  # it is about the model, not about this one request

    def __str__(self) -> str:
        return f"{self.quirk}: {str(self.value).lower() if isinstance(self.value, bool) else self.value}"

    @property
    def subject(self) -> object:
        """What the repair changes. A request tries each subject once."""
        return self[:2] if self.quirk == "drop_fields" else self.quirk

    def applied_to(self, quirks: Quirks) -> Quirks:
        if self.quirk == "max_output_tokens":
            return replace(LimitedQuirks(**asdict(quirks)), max_output_tokens=self.value)
        value = (*quirks.drop_fields, self.value) if self.quirk == "drop_fields" else self.value
        return replace(quirks, **{self.quirk: value})


def _words(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE | re.DOTALL)


_REJECTED = _words(
    r"unsupported|not support|unrecogni[sz]ed|unknown (field|name|param|arg)|extra inputs|extra_forbidden",
    r"not (permitted|allowed|enabled)|deprecated|unexpected keyword",
)


def _rejected(field: str) -> str:
    """A pattern for a rejection of this field. It is anchored, so that the search stays linear."""
    return rf"\A(?=.*{field}).*({_REJECTED.pattern})"


def _drop(field: str, *, lasting: bool = True) -> Repair:
    return Repair("drop_fields", field, lasting)


_MERGE, _BRIDGE = Repair("merge_messages", True), Repair("assistant_after_tools", True)
_LEADING_AS_USER, _LATE_AS_USER = Repair("leading_system", "as_user"), Repair("late_system", "as_user")
_AS_SYSTEM, _AS_DEVELOPER = Repair("developer_role", "as_system"), Repair("developer_role", "for_system")

# Each gives the limit in its only group. They are Anthropic's, OpenAI's, DeepSeek's, Groq's and Google's.
_OUTPUT_LIMIT = _words(
    r"max_tokens: \d+ > (\d{1,9}), which is the maximum",
    r"tokens is too large: \d+\. this model supports at most (\d{1,9}) completion tokens",
    r"valid range of max_tokens is \[1, (\d{1,9})\]",
    r"`max_(?:completion_)?tokens` must be less than or equal to `(\d{1,9})`",
    r"maxOutputTokens value of \d+ but the supported range is from 1 \(inclusive\) to (?P<beyond>\d{1,9})",
)

# Only the first wording that fits counts. An upstream may quote a client's words, and the repair that those draw must
# not be remembered on the strength of another. Cures are tried in order; one that changes nothing is passed over.
_TABLE: dict[re.Pattern[str], Sequence[Repair]] = {
    # Roles.
    _words(r"support 'developer'|unknown variant .developer|got developer|role .developer"): [_AS_SYSTEM],
    _words(r"system messages are not allowed"): [_AS_DEVELOPER],
    _words(r"system role not supported|support 'system'|developer instruction is not enabled"): [
        _LEADING_AS_USER,
        _LATE_AS_USER,
    ],
    _words(r"role 'user' after role 'tool'"): [_BRIDGE],
    _words(ROLE_ORDER): [_AS_SYSTEM, _MERGE, _LATE_AS_USER, _BRIDGE],
    # Fields.
    _words(r"use .?max_completion_tokens"): [Repair("token_limit_field", "max_completion_tokens")],
    _words(_rejected("max_completion_tokens")): [Repair("token_limit_field", "max_tokens")],
    _words(_rejected("cache_control")): [Repair("cache_breakpoints", "drop")],
    _words(_rejected("['\".](refusal|annotations|function_call)['\":]")): [Repair("plain_messages", True)],
    _words(r"temperature.? and .?top_p.? cannot both be specified"): [_drop("top_p", lasting=False)],
    # Tools.
    _words(r"tool call ids? .*length (of )?9"): [Repair("tool_ids", "nine")],
    _words(r"(tool_calls\[\d+\]\.id|tool_use\.id|tool_use_id|call_id).*(too long|should match pattern)"): [
        Repair("tool_ids", "safe")
    ],
    _words(r"multimodal function responses? (is|are) not supported"): [Repair("tool_result_media", "as_user")],
    # Reasoning.
    _words(r"reasoning_content.*must be passed back|missing .?reasoning_content|reasoning_content is missing"): [
        Repair("reasoning_content", "require")
    ],
    _words(_rejected("reasoning_content")): [Repair("reasoning_content", "drop")],
    _words(r"(thinking\.type\.(en|dis)abled|thinking_?budget).*not supported"): [
        Repair("thinking_style", "effort"),
        _drop("thinking", lasting=False),
        _drop("generationConfig.thinkingConfig", lasting=False),
    ],
    _words(r"adaptive thinking is not supported"): [Repair("thinking_style", "budget")],
    _words(r"does not support the effort parameter"): [_drop("output_config.effort")],
    _words(r"must be verified to generate reasoning summaries"): [_drop("reasoning.summary")],
    _words(r"encrypted content is not supported with this model"): [
        _drop("include.reasoning.encrypted_content"),
        Repair("drop_reasoning_state", True, lasting=False),
    ],
    _words(
        r"invalid .?(signature|data).? in .?(redacted_)?thinking|thought.?signature|encrypted.content",
        r"of type 'reasoning' was provided without|item with id 'rs_|thinking.* blocks .* cannot be modified",
        r"previous.response|response with id .* not found",
    ): [Repair("drop_reasoning_state", True, lasting=False)],
}

# Settings that tune a reply, by the names that rejections give them, with their places in each protocol.
_TUNING = {
    re.compile(rf"\b(?:{names})\b(?P<inside>[.\[]\w)?", re.IGNORECASE): paths
    for names, paths in {
        "top_?k": ("top_k", "generationConfig.topK"),
        "top_?p": ("top_p", "generationConfig.topP"),
        "temperature": ("temperature", "generationConfig.temperature"),
        "seed": ("seed", "generationConfig.seed"),
        "(frequency_?)?penalty": ("frequency_penalty", "generationConfig.frequencyPenalty"),
        "(presence_?)?penalty": ("presence_penalty", "generationConfig.presencePenalty"),
        "stop|stop_?sequences": ("stop", "stop_sequences", "generationConfig.stopSequences"),
        "think|thinking|thinking_?config": ("thinking", "generationConfig.thinkingConfig", "reasoning_effort"),
        r"reasoning[._]?effort": ("reasoning_effort", "reasoning.effort"),
        r"reasoning\.summary": ("reasoning.summary",),
        r"reasoning(?!\.(effort|summary))": ("reasoning",),
        "parallel_tool_calls": ("parallel_tool_calls",),
        "stream_options": ("stream_options",),
        "prompt_cache_key": ("prompt_cache_key",),
    }.items()
}
# Signs that the model does take the setting, only not this value of it or not in this company.
_CONDITIONAL = _words(
    r"\b(values?|levels?|types?|adaptive|when|while|unless|if|both|together|than|tools?)\b(?![\"']?:)",
    r"unsupported value|\bwith (?!(this|the) model)",
)


def repairs_for(message: str) -> Sequence[Repair]:
    if stated := _OUTPUT_LIMIT.search(message):
        limit = int(stated[stated.lastindex or 0]) - bool(stated["beyond"])
        return [Repair("max_output_tokens", limit)] if limit > 0 else []
    for wording, repairs in _TABLE.items():
        if wording.search(message):
            return repairs
    return _without_tuning(message) if _REJECTED.search(message) else []


def _without_tuning(message: str) -> list[Repair]:
    """Repairs that drop the settings which a rejection names. One lasts only if the whole setting is at fault."""
    named = [(found, paths) for name, paths in _TUNING.items() if (found := name.search(message))]
    lasting = len(named) == 1 and not named[0][0]["inside"] and not _CONDITIONAL.search(message)
    return [_drop(path, lasting=lasting) for _, paths in named for path in paths]


def may_apply(repair: Repair, upstream: Upstream) -> bool:
    """Whether a repair leaves the operator's own choices in force. Dropping a further field always does."""
    if repair.quirk == "max_output_tokens":
        return upstream.max_output_tokens is None
    return repair.quirk == "drop_fields" or repair.quirk not in upstream.chosen_quirks


class LearnedRepairs:
    """The repairs that have worked, by connection and model."""

    def __init__(self, clock: Clock) -> None:
        self._repairs: TTLCache[tuple[object, ...], dict[object, Repair]] = TTLCache(
            10_000, REMEMBERED_SECONDS, clock.now
        )
        self._any = False

    def quirks_of(self, upstream: Upstream) -> Quirks:
        quirks = upstream.quirks
        for repair in self._repairs.get(_key(upstream), {}).values() if self._any else ():
            if may_apply(repair, upstream):
                quirks = repair.applied_to(quirks)
        return quirks

    def learn(self, upstream: Upstream, repairs: list[Repair]) -> None:
        if new := {repair.subject: repair for repair in repairs if repair.lasting}:
            self._repairs[_key(upstream)], self._any = self._repairs.get(_key(upstream), {}) | new, True


def _key(upstream: Upstream) -> tuple[object, ...]:
    return upstream.name, upstream.account.updated_at
