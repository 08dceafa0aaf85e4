"""Changes to a body that is already Responses: the target's quirks, and removing what the gateway itself put there."""

import re
from collections.abc import Iterator

from providers.wire.envelope import is_sealed
from providers.wire.json import Json, without
from providers.wire.protocol import CachedReasoning, Destination
from providers.wire.responses.ids import is_made_up, untagged
from providers.wire.responses.items import is_foreign, items_of
from providers.wire.roles import with_roles
from providers.wire.tool_names import CallIds, ToolRules

TOOL_RULES = ToolRules(name=re.compile(r"[A-Za-z0-9_-]{1,128}"), call_id=re.compile(r".{1,64}", re.DOTALL))
# By its id, OpenAI ties each of these to the reasoning that came before it, and refuses one without the other.
_TIED_TO_REASONING = ("message", "function_call", "custom_tool_call", "tool_search_call")


def message(role: str, content: str | list[Json]) -> Json:
    return {"type": "message", "role": role, "content": content}


def append_exchange(body: Json, output: str, prompt: str) -> Json:
    exchange = [message("assistant", output), message("user", prompt)]
    return body | {"input": items_of(body) + (exchange if output else exchange[1:])}


def forward(body: Json, cached_reasoning: CachedReasoning, destination: Destination) -> Json:
    quirks, patched = destination.quirks, body | {"model": destination.model}
    # The backends that demand instructions take their input only as a list.
    if isinstance(body.get("input"), list) or quirks.default_instructions:
        items = list(_known_to_target(items_of(body), destination))
        if quirks.tool_ids != "auto":
            items = list(_with_call_ids(items, destination))
        patched["input"] = with_roles(items, destination)
    if limit := destination.clamp("max_output_tokens", body.get("max_output_tokens")):
        patched["max_output_tokens"] = limit
    return with_required_fields(patched, destination)


def with_required_fields(body: Json, destination: Destination) -> Json:
    """Sets the stream fields and the default instructions of a body that the caller owns."""
    if destination.stream or body.get("stream"):
        body["stream"] = destination.stream
    if not destination.stream:
        body.pop("stream_options", None)
    if destination.quirks.default_instructions and not (body.get("instructions") or "").strip():
        destination.note("added default instructions")
        body["instructions"] = destination.quirks.default_instructions
    return body


def _known_to_target(items: list[Json], destination: Destination) -> Iterator[Json]:
    drop_state, issuer = destination.quirks.drop_reasoning_state, destination.issuer
    untie = drop_state and any(map(_has_state, items))
    after_foreign = False  # in a turn whose reasoning was another connection's
    for item in items:
        kind = item.get("type")
        if "id" not in item and kind != "reasoning" and not after_foreign:
            yield item
            continue
        made_up = is_made_up(item.get("id"))
        foreign = is_foreign(item, issuer)
        after_foreign = foreign if kind == "reasoning" else after_foreign and item.get("role") != "user"
        if kind == "reasoning" and (made_up or foreign or is_sealed(item.get("encrypted_content"))):
            destination.note("dropped reasoning that this target did not issue")
        elif drop_state and _has_state(item):
            destination.note("dropped reasoning state")
        elif made_up or ((untie or foreign or after_foreign) and (kind or "message") in _TIED_TO_REASONING):
            yield without(item, "id")
        else:
            yield untagged(item)


def _has_state(item: Json) -> bool:
    """Whether an item is reasoning that is encrypted, or kept by the provider under its id."""
    return item.get("type") == "reasoning" and bool(item.get("encrypted_content") or not item.get("content"))


def _with_call_ids(items: list[Json], destination: Destination) -> Iterator[Json]:
    ids = CallIds(TOOL_RULES.id_shape(destination.quirks.tool_ids))
    for item in items:
        if item.get("role") == "user":
            ids.start_turn()
        rewrite = ids.of_result if str(item.get("type")).endswith("_output") else ids.of_call
        if isinstance(given := item.get("call_id"), str) and (legal := rewrite(given)) != given:
            destination.note("rewrote tool-call ids")
            yield item | {"call_id": legal}
        else:
            yield item
