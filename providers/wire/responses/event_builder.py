"""The grammar of a Responses stream: numbered events that open, grow and close each item and each part of it."""

import time
from typing import Any, NamedTuple

from providers.wire.json import Json
from providers.wire.responses.echo import DEFAULTS


class Growing(NamedTuple):
    """A type of part, or of call, whose text arrives in deltas."""

    field: str  # where it holds its text
    text_event: str
    part_event: str = ""
    position: str = ""  # the field of an event that says which of the item's parts is meant


GROWING = {
    "output_text": Growing("text", "response.output_text", "response.content_part", "content_index"),
    "refusal": Growing("refusal", "response.refusal", "response.content_part", "content_index"),
    "reasoning_text": Growing("text", "response.reasoning_text", "response.content_part", "content_index"),
    "summary_text": Growing(
        "text", "response.reasoning_summary_text", "response.reasoning_summary_part", "summary_index"
    ),
    "function_call": Growing("arguments", "response.function_call_arguments"),
    "custom_tool_call": Growing("input", "response.custom_tool_call_input"),
}


def new_response(response_id: str, model: str) -> Json:
    """A response in progress, with the fields that Open Responses requires."""
    return {
        "id": response_id,
        "object": "response",
        "created_at": int(time.time()),
        "completed_at": None,
        "status": "in_progress",
        "model": model,
        "output": [],
        "error": None,
        "incomplete_details": None,
        "usage": None,
        **DEFAULTS,
    }


class EventBuilder:
    """Builds the events of a Responses stream. One item is open at a time, and within it one part."""

    def __init__(self) -> None:
        self._sequence = self._index = -1
        self._item: Json = {}  # the fields by which an event names the open item
        self._part: Json = {}  # and the open part
        self._delta: Json = {}

    def event(self, kind: str, **fields: Any) -> Json:
        self._sequence += 1
        return {"type": kind, "sequence_number": self._sequence, **fields}

    def open_response(self, response: Json) -> list[Json]:
        return [self.event(kind, response=response) for kind in ("response.created", "response.in_progress")]

    def open_item(self, item: Json) -> Json:
        self._index += 1
        self._item = {"item_id": item.get("id"), "output_index": self._index}
        return self.event("response.output_item.added", output_index=self._index, item=item)

    def close_item(self, item: Json) -> Json:
        return self.event("response.output_item.done", output_index=self._index, item=item)

    def open_part(self, part: Json, position: int = 0) -> list[Json]:
        """Opens a part of the current item. A call has just one part, which is itself."""
        growing = GROWING[part["type"]]
        self._part = self._item | {growing.position: position} if growing.position else self._item
        self._delta = {"type": f"{growing.text_event}.delta", **self._part, **_logprobs(part)}
        if not growing.part_event:
            return []
        return [self.event(f"{growing.part_event}.added", **self._part, part=part | {growing.field: ""})]

    def delta(self, text: str) -> Json:
        self._sequence += 1
        return {**self._delta, "delta": text, "sequence_number": self._sequence}

    def close_part(self, part: Json) -> list[Json]:
        growing = GROWING[part["type"]]
        text = {growing.field: part.get(growing.field) or ""}
        events = [self.event(f"{growing.text_event}.done", **self._part, **text, **_logprobs(part))]
        if growing.part_event:
            events.append(self.event(f"{growing.part_event}.done", **self._part, part=part))
        return events

    def whole_part(self, part: Json, position: int = 0) -> list[Json]:
        events = self.open_part(part, position)
        if text := part.get(GROWING[part["type"]].field):
            events.append(self.delta(text))
        return events + self.close_part(part)


def _logprobs(part: Json) -> Json:
    return {"logprobs": part.get("logprobs") or []} if part["type"] == "output_text" else {}
