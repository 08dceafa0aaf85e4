"""A Messages upstream's events, read as neutral events."""

from providers.wire.conversation import Native
from providers.wire.decoder import Decoder
from providers.wire.errors import BadGeneration, Garbled, UpstreamError
from providers.wire.events import Reason, Usage, count
from providers.wire.json import Json, object_at, to_text

_REASONS: dict[str, Reason] = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "server_timeout": "length",
    "refusal": "content_filter",
}


class MessagesDecoder(Decoder):
    def __init__(self, issuer: str, model: str) -> None:
        super().__init__(issuer, model)
        self._blocks: dict[int, Json] = {}  # those still open, by index; llama.cpp stops them all at the end
        self._opened_a_block = False
        self._counts: Json = {}

    def feed(self, payload: Json) -> None:
        kind = payload.get("type")
        if kind == "content_block_delta":
            self._delta(payload["index"], payload["delta"])
        elif kind == "error" or payload.get("error"):  # llama.cpp's errors have no type
            raise UpstreamError(payload)
        elif kind == "content_block_start":
            self._start_block(payload["index"], payload["content_block"])
        elif kind == "content_block_stop":
            self._stop_block(payload["index"])
        elif kind == "message_start":
            self._start_message(payload["message"])
        elif kind == "message_delta":
            self._count(payload.get("usage"))
            self._stop_reason(payload.get("delta") or {})
        elif kind == "message_stop":
            self.ending = self.complete = True
            self.normal_end = self.reason == "stop" and (self.has_content or not self._opened_a_block)

    def _start_message(self, message: Json) -> None:
        self.id, self.model = str(message.get("id") or ""), str(message.get("model") or self.model)
        self._count(message.get("usage"))
        # A turn that resumes code execution can come whole in this first event.
        for index, block in enumerate(message.get("content") or ()):
            self._start_block(index, block)
            self._stop_block(index)
        self._stop_reason(message)

    def _start_block(self, index: int, block: Json) -> None:
        self._opened_a_block = True
        self._blocks[index] = dict(block)
        match block["type"]:
            case "text":
                self.text(block.get("text") or "")
            case "thinking":
                self.reasoning(block.get("thinking") or "")
                self.has_content |= bool(block.get("signature"))
            case "redacted_thinking":
                if data := block.get("data"):
                    self.end_reasoning({"data": data})
            case "tool_use":
                self.open_call(index, block.get("id"), block.get("name", ""))
            case other:
                self.whole(Native(str(other)))

    def _delta(self, index: int, delta: Json) -> None:
        kind = delta.get("type")
        if kind == "text_delta":
            self.text(delta["text"])
        elif kind == "thinking_delta":
            self.reasoning(delta["thinking"])
        elif kind == "signature_delta":
            self._blocks[index]["signature"] = delta["signature"]
            self.has_content |= bool(delta["signature"])
        elif kind == "input_json_delta":
            block = self._blocks[index]
            if block["type"] == "tool_use" and delta["partial_json"]:
                block["input"] = None  # the deltas replace what the block began with
                self.arguments(index, delta["partial_json"])
            else:  # a provider-run tool's input
                self.size += len(delta["partial_json"] or "")
        elif kind == "citations_delta":
            self.annotations.add("citations")

    def _stop_block(self, index: int) -> None:
        block = self._blocks.pop(index, {})
        match block:
            case {"type": "tool_use"}:
                if block.get("input"):
                    self.arguments(index, to_text(block["input"]))
                self.end_call(index)
            case {"type": "thinking", "signature": signature} if signature:
                self.end_reasoning({"signature": signature})
            case {"type": "text" | "thinking"}:
                self.end_text()

    def _stop_reason(self, fields: Json) -> None:
        if reason := fields.get("stop_reason"):
            if reason == "schema_enforcement_failed":  # Anthropic says to discard the reply, and run none of its calls
                raise BadGeneration(f"the model stopped with stop reason {reason!r}")
            if reason == "error":
                raise Garbled(f"the model stopped with stop reason {reason!r}")
            self.reason, self.native_reason = _REASONS.get(reason, "other"), str(reason)
            self.stop_sequence = fields.get("stop_sequence")
            self.ending = True

    def _count(self, usage: object) -> None:
        if isinstance(usage, dict):
            self.reported_usage = self._counts = merge_usage(self._counts, usage)
            self.usage = _read_usage(self._counts)


def merge_usage(earlier: Json, later: Json) -> Json:
    """Counts are running totals, so a later one replaces an earlier one.

    Some servers end with zeros for a prompt that they counted at the start. Those zeros are left out.
    """
    given = {name: value for name, value in later.items() if value is not None}
    if earlier and _prompt_tokens(given) < _prompt_tokens(earlier):
        given = {name: value for name, value in given.items() if value != 0 or name not in earlier}
        if not given.get("cache_creation_input_tokens") and "cache_creation" in earlier:
            given.pop("cache_creation", None)
    return earlier | given


def _prompt_tokens(usage: Json) -> int:
    names = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    return sum([count(usage.get(name)) or 0 for name in names])


def _read_usage(usage: Json) -> Usage:
    thinking = object_at(usage, "output_tokens_details").get("thinking_tokens")
    written = Usage.from_totals(None, usage.get("output_tokens"), reasoning=thinking)
    return Usage(
        input=count(usage.get("input_tokens")),
        cache_read=count(usage.get("cache_read_input_tokens")),
        cache_write=count(usage.get("cache_creation_input_tokens")),
        output=written.output,
        reasoning=written.reasoning,
    )
