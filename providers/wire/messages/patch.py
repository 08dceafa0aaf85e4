"""Changes to a body that is already Messages: the target's quirks and limit, and other protocols' reasoning."""

import re
from collections.abc import Iterator

from providers.wire.envelope import is_sealed
from providers.wire.json import Json
from providers.wire.messages.thinking import (
    THINKING_BLOCKS,
    blocks_of,
    with_budget_in_range,
    with_thinking_style,
    with_turn_checked,
)
from providers.wire.protocol import CachedReasoning, Destination
from providers.wire.tool_names import CallIds, ToolRules

TOOL_RULES = ToolRules(name=re.compile(r"[A-Za-z0-9_-]{1,128}"), call_id=re.compile(r"[A-Za-z0-9_-]+"))
SAMPLING = {name: name for name in ("temperature", "top_p", "top_k")}


def override_sampling(body: Json, settings: Json) -> Json:
    return body | {name: value for name, value in settings.items() if name in SAMPLING}


def forward(body: Json, cached_reasoning: CachedReasoning, destination: Destination) -> Json:
    quirks = destination.quirks
    messages = list(_without_foreign_thinking(body["messages"], destination))
    if quirks.tool_ids != "auto":
        messages = list(_with_legal_ids(messages, destination))
    if quirks.late_system == "as_user":
        messages = list(_with_system_as_user(messages, destination))
    patched = body | {"model": destination.model, "messages": messages}
    if destination.stream or "stream" in body:
        patched["stream"] = destination.stream
    limit = destination.clamp("max_tokens", body.get("max_tokens"))
    if limit != body.get("max_tokens"):
        patched = with_budget_in_range(patched | {"max_tokens": limit}, destination)
    return with_turn_checked(with_thinking_style(patched, destination), destination)


def _without_foreign_thinking(messages: list[Json], destination: Destination) -> Iterator[Json]:
    """Removes sealed thinking blocks, which came from another protocol, or by a quirk all of them."""
    drop_all = destination.quirks.drop_reasoning_state
    for message in messages:
        if message["role"] != "assistant" or type(blocks := message["content"]) is str:
            yield message
            continue
        kept = [
            block
            for block in blocks
            if block.get("type") not in THINKING_BLOCKS or not (drop_all or is_sealed(block.get("signature")))
        ]
        if len(kept) == len(blocks):
            yield message
            continue
        destination.note("dropped reasoning that this target did not issue")
        if kept:
            yield message | {"content": kept}


def _with_legal_ids(messages: list[Json], destination: Destination) -> Iterator[Json]:
    """Rewrites call ids that another provider gave out, which may have the wrong shape or come twice."""
    ids = CallIds(TOOL_RULES.id_shape(destination.quirks.tool_ids))

    def rewritten(block: Json) -> Json:
        kind = block.get("type")
        field = "id" if kind == "tool_use" else "tool_use_id"
        if kind not in ("tool_use", "tool_result") or not isinstance(given := block.get(field), str):
            return block
        legal = ids.of_call(given) if kind == "tool_use" else ids.of_result(given)
        if legal == given:
            return block
        destination.note("rewrote tool-call ids")
        return block | {field: legal}

    role = None
    for message in messages:
        if message["role"] == "assistant" != role:
            ids.start_turn()
        blocks, role = blocks_of(message), message["role"]
        yield message | {"content": [rewritten(block) for block in blocks]} if blocks else message


def _with_system_as_user(messages: list[Json], destination: Destination) -> Iterator[Json]:
    for message in messages:
        if message["role"] != "system":
            yield message
            continue
        destination.note("late system message sent as user text")
        for name in sorted(message.keys() - {"role", "content"}):  # a user message has no other field
            destination.note(f"dropped messages[].{name}")
        if message["content"]:
            yield {"role": "user", "content": message["content"]}
