"""A Responses upstream's events, read as neutral events."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from providers.wire.conversation import Native
from providers.wire.decoder import Decoder
from providers.wire.errors import Garbled, UpstreamError
from providers.wire.events import NO_USAGE, Reason, Usage
from providers.wire.json import Json, object_at, present, to_text

PENDING = ("queued", "in_progress")
_TERMINALS = ("response.completed", "response.incomplete", "response.failed", "response.cancelled", "response.done")
_REASONS: dict[object, Reason] = {
    "max_output_tokens": "length",
    "max_tokens": "length",
    "content_filter": "content_filter",
}
_REASONING_DELTAS = ("response.reasoning_summary_text.delta", "response.reasoning_text.delta")
# An item of any other type, known or not, is something that the model or its tools did.
_MAY_BE_EMPTY = ("message", "reasoning", "mcp_list_tools")


@dataclass(eq=False, slots=True)
class _Item:
    """What has been passed on of one output item. A call's item is also its key."""

    kind: str
    pieces: list[str] = field(default_factory=list)
    commentary: bool = False
    refused: bool = False
    summary_index: object = None
    opened: bool = False
    done: bool = False

    def rest_of(self, whole: str) -> str:
        """What the deltas, if there were any, left out."""
        streamed = "".join(self.pieces)
        return whole[len(streamed) :] if whole.startswith(streamed) else ""


class ResponsesDecoder(Decoder):
    def __init__(self, issuer: str, model: str) -> None:
        super().__init__(issuer, model)
        self._items: list[_Item] = []
        self._known: dict[object, _Item] = {}  # by id, call id and output index: no server gives all three always
        self._created = False
        self._job_status: str | None = None

    def feed(self, payload: Json) -> None:
        kind = payload.get("type")
        if kind == "response.output_text.delta":
            message, piece = self._streamed("message", payload), payload["delta"] or ""
            message.pieces.append(piece)
            self.commentary(piece) if message.commentary else self.text(piece)
        elif kind == "response.function_call_arguments.delta":
            if (call := self._streamed("function_call", payload)).opened:
                call.pieces.append(payload["delta"] or "")
                self.arguments(call, payload["delta"])
        elif kind in _REASONING_DELTAS:
            self._reasoning_delta(payload)
        elif kind == "response.refusal.delta":
            self._streamed("message", payload).refused = True
            self.refusal(payload["delta"])
        elif kind in ("error", "response.error") or payload.get("error"):
            raise UpstreamError(payload)
        elif kind == "response.output_item.added" and payload.get("item"):
            self._added(payload["item"], payload.get("output_index"))
        elif kind == "response.output_item.done" and (given := payload.get("item")):
            item = self._find(given["type"], given.get("call_id"), given.get("id"), payload.get("output_index"))
            self._finished(item, given)
        elif isinstance(kind, dict | list):
            raise Garbled("an event's type is not a name")
        elif isinstance(response := payload.get("response"), dict):
            self._lifecycle(kind, response)

    def done(self) -> None:
        if self._job_status and not self.complete:  # the answer to a background request is its receipt
            self.whole(Native("background job"))
            self.reason, self.native_reason = "other", self._job_status
            self.ending = self.complete = True

    def _streamed(self, kind: str, delta: Json) -> _Item:
        item = self._known.get(delta.get("item_id"))
        return item if item and item.kind == kind else self._find(kind, delta.get("item_id"), delta.get("output_index"))

    def _find(self, kind: str, *keys: object) -> _Item:
        """The item that an event is about: the one it names, else the latest unfinished one, else a new one."""
        for key in keys:
            item = self._known.get(key)
            if item and item.kind == kind and not item.done:
                return item
        latest = next((item for item in reversed(self._items) if item.kind == kind), None)
        return latest if latest and not latest.done else self._new(kind, *keys)

    def _new(self, kind: str, *keys: object) -> _Item:
        item = _Item(kind)
        self._items.append(item)
        self._known.update((key, item) for key in keys if key not in (None, ""))
        return item

    def _added(self, given: Json, index: object) -> None:
        item = self._new(given["type"], given.get("call_id"), given.get("id"), index)
        item.commentary = given.get("phase") == "commentary"
        if item.kind == "function_call":
            if given.get("name"):
                self._open_call(item, given)
        elif item.kind not in _MAY_BE_EMPTY:
            self.has_content = True

    def _open_call(self, item: _Item, given: Json) -> None:
        item.opened = True
        self.open_call(item, given.get("call_id"), given["name"])

    def _reasoning_delta(self, payload: Json) -> None:
        item, piece = self._streamed("reasoning", payload), payload["delta"] or ""
        if (index := payload.get("summary_index")) != item.summary_index:
            item.summary_index, piece = index, f"\n\n{piece}" if item.pieces else piece
        item.pieces.append(piece)
        self.reasoning(piece)

    def _finished(self, item: _Item, given: Json) -> None:
        item.done = True
        if item.kind == "message":
            self._finished_message(item, given)
        elif item.kind == "reasoning":
            self._finished_reasoning(item, given)
        elif item.kind in ("function_call", "custom_tool_call"):
            if not item.opened:
                self._open_call(item, given)
            arguments = {"input": given["input"]} if given.get("input") is not None else given.get("arguments") or ""
            self.arguments(item, item.rest_of(arguments if isinstance(arguments, str) else to_text(arguments)))
            self.end_call(item)
        elif item.kind not in _MAY_BE_EMPTY:
            self.whole(Native(item.kind))
        item.pieces.clear()

    def _finished_message(self, item: _Item, given: Json) -> None:
        content = given.get("content") or ()
        parts = [{"text": content}] if isinstance(content, str) else content
        rest = item.rest_of("".join(_texts(parts, "text")))
        self.commentary(rest) if given.get("phase") == "commentary" else self.text(rest)
        if not item.refused:
            self.refusal("".join(_texts(parts, "refusal")))
        if _texts(parts, "annotations"):
            self.annotations.add("annotations")
        self.end_text()

    def _finished_reasoning(self, item: _Item, given: Json) -> None:
        # Only the finished item has all of the encrypted content.
        encrypted, in_full = given.get("encrypted_content"), "".join(_texts(given.get("content"), "text"))
        summary = "\n\n".join(_texts(given.get("summary"), "text"))
        self.reasoning(item.rest_of(summary or in_full))
        if encrypted or (summary and not in_full):
            state = present(id=given.get("id"), encrypted_content=encrypted or None)
            self.end_reasoning(state, is_content=bool(encrypted))

    def _lifecycle(self, kind: object, response: Json) -> None:
        if not self.id:
            self.id, self.model = str(response.get("id") or ""), str(response.get("model") or self.model)
        self.service_tier = response.get("service_tier") or self.service_tier
        if usage := response.get("usage"):
            self.usage, self.reported_usage = read_usage(usage), usage
        if response.get("error"):
            raise UpstreamError({"error": response["error"]})
        self._created |= kind == "response.created"
        status = response.get("status")
        if kind in _TERMINALS:
            self._terminal(status if kind in ("response.completed", "response.done") else str(kind)[9:], response)
        elif status in PENDING and response.get("background") and not self._created:
            self._job_status = status

    def _terminal(self, status: str | None, response: Json) -> None:
        if status in ("failed", "cancelled", *PENDING):
            raise Garbled(f"the response ended with status {status!r}")
        self.ending = True
        self._finish_items(response.get("output") or ())
        if status in ("completed", None):
            self.reason, self.native_reason = "stop", status
        else:
            self.native_reason = str((response.get("incomplete_details") or {}).get("reason") or status)
            self.reason = _REASONS.get(self.native_reason, "other")
        # Reasoning that the provider keeps to itself shows only as a bare item and a token count.
        if self.usage.reasoning and any(item.kind == "reasoning" for item in self._items):
            self.has_content = True
        self.complete, self.normal_end = True, status == "completed"

    def _finish_items(self, output: Any) -> None:
        """Takes from the final output whatever the events left out. Its ids need not be theirs."""
        streamed: dict[str, list[_Item]] = {}
        for item in self._items:
            streamed.setdefault(item.kind, []).append(item)
        seen: Counter[str] = Counter()
        for given in output:
            kind = given["type"]
            same_kind, position = streamed.get(kind, ()), seen[kind]
            seen[kind] += 1
            item = same_kind[position] if position < len(same_kind) else self._new(kind)
            if not item.done:
                self._finished(item, given)


def _texts(parts: Any, name: str) -> list[str]:
    return [text for part in parts or () if (text := part.get(name))]


def read_usage(usage: Any) -> Usage:
    if not isinstance(usage, dict):
        return NO_USAGE
    given, written = object_at(usage, "input_tokens_details"), object_at(usage, "output_tokens_details")
    return Usage.from_totals(
        usage.get("input_tokens"),
        usage.get("output_tokens"),
        cache_read=given.get("cached_tokens"),
        cache_write=given.get("cache_write_tokens"),
        reasoning=written.get("reasoning_tokens"),
    )
