"""Anthropic's rules for when thinking may be on, for forwarded and translated requests alike."""

from collections.abc import Sequence
from itertools import groupby

from providers.wire.conversation import EFFORT_BUDGETS
from providers.wire.json import Json, object_at, without
from providers.wire.protocol import Destination

MIN_BUDGET = 1024
THINKING_BLOCKS = ("thinking", "redacted_thinking")


def blocks_of(message: Json) -> Sequence[Json]:
    content: str | list[Json] = message["content"]
    return () if isinstance(content, str) else content


def with_thinking_style(body: Json, destination: Destination) -> Json:
    """Asks for thinking in the target's style: older models take a budget, and the newest an effort."""
    match destination.quirks.thinking_style, body:
        case "budget", {"thinking": {"type": "adaptive"}, "max_tokens": int()}:
            destination.note("sent adaptive thinking as a budget")
            budgeted = {"type": "enabled", "budget_tokens": EFFORT_BUDGETS["medium"]}
            return with_budget_in_range(body | {"thinking": budgeted}, destination)
        case "effort", {"thinking": {"type": "enabled"}}:
            destination.note("sent a thinking budget as adaptive thinking")
            return body | {"thinking": without(body["thinking"], "budget_tokens") | {"type": "adaptive"}}
    return body


def with_budget_in_range(body: Json, destination: Destination) -> Json:
    """Keeps the thinking budget at 1,024 or more, and below `max_tokens`."""
    budget, limit = _budget(body), body["max_tokens"]
    if budget is None or MIN_BUDGET <= budget < limit:
        return body
    if limit <= MIN_BUDGET:
        return without_thinking(body, destination, "max_tokens leaves no room for it")
    fitted = max(MIN_BUDGET, min(budget, limit * 3 // 4))  # the rest is for the answer
    destination.note(f"changed thinking budget to {fitted}")
    return body | {"thinking": body["thinking"] | {"budget_tokens": fitted}}


def with_turn_checked(body: Json, destination: Destination) -> Json:
    """Turns budgeted thinking off if the tool turn in progress began without any, which Anthropic refuses."""
    if _budget(body) is None:
        return body
    opening: list[Json] = []
    turns = (message for message in reversed(body["messages"]) if message["role"] != "system")
    for role, run in groupby(turns, lambda message: message["role"]):
        blocks = [block for message in run for block in blocks_of(message)]
        if role == "assistant":
            opening = blocks
        elif not any(block.get("type") == "tool_result" for block in blocks):
            break
    if not opening or any(block.get("type") in THINKING_BLOCKS for block in opening):
        return body
    return without_thinking(body, destination, "this tool turn has no thinking block")


def without_thinking(body: Json, destination: Destination, reason: str) -> Json:
    # A model that takes an effort may be one that cannot stop thinking.
    has_effort = "effort" in object_at(body, "output_config")
    destination.note(f"{'sent the effort without thinking' if has_effort else 'turned thinking off'} as {reason}")
    body = without(body, "thinking")
    match body.get("context_management"):
        case {"edits": list(edits)}:  # an edit that clears thinking is refused when there is none
            kept = [edit for edit in edits if not _clears_thinking(edit)]
            body["context_management"] = body["context_management"] | {"edits": kept}
    return body


def _clears_thinking(edit: object) -> bool:
    return isinstance(edit, dict) and str(edit.get("type")).startswith("clear_thinking")


def _budget(body: Json) -> int | None:
    match body.get("thinking"):
        case {"type": "enabled", "budget_tokens": int(budget)}:
            return budget
    return None
