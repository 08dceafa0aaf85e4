"""Rejections that a quirk cures. This is how Turnout learns of a model, rather than guessing from its name."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from cachetools import TTLCache
from msgspec.structs import replace

from providers.clock import Clock
from providers.upstream import Upstream
from providers.wire.quirks import Quirks
from providers.wordings import ROLE_ORDER

REMEMBERED_SECONDS = 3600


class Cure(NamedTuple):
    quirk: str
    value: object
    lasting: bool = True  # it is about the model, not about this one request

    def __str__(self) -> str:
        return f"{self.quirk}: {str(self.value).lower() if isinstance(self.value, bool) else self.value}"

    @property
    def subject(self) -> object:
        """A request tries each subject once."""
        return self[:2] if self.quirk == "drop_fields" else self.quirk

    def applied_to(self, quirks: Quirks) -> Quirks:
        value = (*quirks.drop_fields, self.value) if self.quirk == "drop_fields" else self.value
        return replace(quirks, **{self.quirk: value})


_MERGE, _LATE_AS_USER = Cure("merge_messages", True), Cure("late_system", "as_user")
_AS_SYSTEM, _BRIDGE = Cure("developer_role", "as_system"), Cure("assistant_after_tools", True)
_REJECTED = (
    r"unsupported|not support|unrecogni[sz]ed|unknown (field|name|param|arg)|extra inputs|extra_forbidden"
    r"|not (permitted|allowed|enabled)|deprecated|cannot both be specified|unexpected keyword"
)

# For each wording, the cures in the order to try them. One that would not change the request is passed over.
_TABLE: tuple[tuple[str, tuple[Cure, ...]], ...] = (
    (r"support 'developer'|unknown variant .developer|got developer|role .developer", (_AS_SYSTEM,)),
    (r"system role not supported|support 'system'", (Cure("leading_system", "as_user"), _LATE_AS_USER)),
    (r"role 'user' after role 'tool'", (_BRIDGE,)),
    (ROLE_ORDER, (_AS_SYSTEM, _MERGE, _LATE_AS_USER, _BRIDGE)),
    (r"use .?max_completion_tokens", (Cure("token_limit_field", "max_completion_tokens"),)),
    (rf"(?=.*max_completion_tokens).*({_REJECTED})", (Cure("token_limit_field", "max_tokens"),)),
    (r"tool call ids? .*length (of )?9", (Cure("tool_ids", "nine"),)),
    (
        r"(tool_calls\[\d+\]\.id|tool_use\.id|tool_use_id|call_id).*(too long|should match pattern)",
        (Cure("tool_ids", "safe"),),
    ),
    (
        r"reasoning_content.*must be passed back|missing .?reasoning_content|reasoning_content is missing",
        (Cure("reasoning_content", "require"),),
    ),
    (rf"(?=.*reasoning_content).*({_REJECTED})", (Cure("reasoning_content", "drop"),)),
    (rf"(?=.*cache_control).*({_REJECTED})", (Cure("cache_breakpoints", "drop"),)),
    (r"thinking\.type\.enabled.*not supported|thinking_?budget.*not supported", (Cure("thinking_style", "effort"),)),
    (r"multimodal function responses? (is|are) not supported", (Cure("tool_result_media", "as_user"),)),
    (
        r"invalid .?(signature|data).? in .?(redacted_)?thinking|thought.?signature|encrypted.content"
        r"|of type 'reasoning' was provided without|item with id 'rs_|thinking.* blocks .* cannot be modified",
        (Cure("drop_reasoning_state", True, lasting=False),),
    ),
)
_CURES = [(re.compile(wording, re.IGNORECASE | re.DOTALL), cures) for wording, cures in _TABLE]

# Fields that tune a reply, so that it is still the same question without them; and Gemini's names for them.
_TUNING = {
    "top_k": "topK",
    "top_p": "topP",
    "temperature": "temperature",
    "seed": "seed",
    "frequency_penalty": "frequencyPenalty",
    "presence_penalty": "presencePenalty",
    "stop": "stopSequences",
    "thinking": "thinkingConfig",
    "reasoning_effort": "",
    "reasoning": "",
    "parallel_tool_calls": "",
    "stream_options": "",
    "prompt_cache_key": "",
}
_ALIASES = {
    "reasoning_effort": "reasoningEffort|think|thinking",
    "frequency_penalty": "penalty",
    "presence_penalty": "penalty",
}


def cures_for(message: str) -> Iterator[Cure]:
    for wording, cures in _CURES:
        # A lookahead pattern is tried at the start only, which keeps the search linear.
        if (wording.match if wording.pattern.startswith("(?=") else wording.search)(message):
            yield from cures
    if not re.search(_REJECTED, message, re.IGNORECASE):
        return
    lasting = not re.search(r"unsupported value|supported (values|levels)", message, re.IGNORECASE)
    for field, gemini_field in _TUNING.items():
        names = "|".join(filter(None, (field, gemini_field, _ALIASES.get(field))))
        if re.search(rf"\b({names})\b", message, re.IGNORECASE):
            yield Cure("drop_fields", field, lasting)
            if gemini_field:
                yield Cure("drop_fields", f"generationConfig.{gemini_field}", lasting)


def may_apply(cure: Cure, upstream: Upstream) -> bool:
    """A further dropped field adds to the operator's list. Anything else would override their choice."""
    return cure.quirk == "drop_fields" or cure.quirk not in upstream.chosen_quirks


class Lessons:
    """The cures that have worked, by connection and model."""

    def __init__(self, clock: Clock) -> None:
        self._cures: TTLCache[tuple[object, ...], tuple[Cure, ...]] = TTLCache(10_000, REMEMBERED_SECONDS, clock.now)
        self._any = False

    def quirks_of(self, upstream: Upstream) -> Quirks:
        quirks = upstream.quirks
        for cure in self._cures.get(_key(upstream), ()) if self._any else ():
            if may_apply(cure, upstream):
                quirks = cure.applied_to(quirks)
        return quirks

    def learn(self, upstream: Upstream, cures: list[Cure]) -> None:
        known = self._cures.get(_key(upstream), ())
        if new := tuple(cure for cure in cures if cure.lasting and cure not in known):
            self._cures[_key(upstream)], self._any = known + new, True


def _key(upstream: Upstream) -> tuple[object, ...]:
    return upstream.name, upstream.account.updated_at
