"""Neutral events, written as Messages events; and the stream that a Messages client reads."""

import secrets
from collections.abc import Sequence

from providers.wire.conversation import Media, Part, Reasoning, Refusal, ToolCall
from providers.wire.envelope import seal
from providers.wire.errors import BadGeneration, Problem, Unsupported
from providers.wire.events import Finish, Start, Usage
from providers.wire.json import Json, dumps, parse_object, present
from providers.wire.messages.errors import error_body
from providers.wire.protocol import Encoder, Frame, StreamWriter

_REASONS = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens", "content_filter": "refusal"}
_DELTAS = {
    "text": ("text_delta", "text"),
    "thinking": ("thinking_delta", "thinking"),
    "tool_use": ("input_json_delta", "partial_json"),
}


class MessagesEncoder(Encoder):
    """Writes Messages events. A block starts when it has content, and stops when it is known what follows.

    Claude Code takes the last block for the answer, so reasoning that is only state neither splits nor follows it.
    """

    def __init__(self) -> None:
        self._index = -1
        self._block: str | None = None  # the type of the open block
        self._delta_names: tuple[str, str] | None = None  # set once the open part has a block
        self._part: Part | None = None
        self._blank = ""  # whitespace that waits for text, since Anthropic would refuse a blank block in the history
        self._states: list[Reasoning] = []  # reasoning without text, waiting for the block that it goes before
        self._has_calls = self._has_bad_call = self._refused = False

    def start(self, start: Start) -> Sequence[Json]:
        return (_message_start(start),)

    def open(self, part: Part) -> Sequence[Json]:
        self._part, self._delta_names = part, None
        if type(part) is Media:
            raise Unsupported(f"The reply holds {part.describe()}, which Messages cannot carry.")
        if type(part) is not ToolCall:
            return ()
        self._has_calls = True
        return self._start_block({"type": "tool_use", "id": part.id, "name": part.name, "input": {}})

    def grow(self, text: str) -> Sequence[Json]:
        return (self._delta(text, self._delta_names),) if self._delta_names else self._first(text)

    def _first(self, piece: str) -> Sequence[Json]:
        if type(self._part) is Reasoning:
            return [*self._start_block(_empty_thinking()), self._delta(piece, _DELTAS["thinking"])]
        if self._block == "text" and (self._states or piece.isspace()):
            self._states, self._delta_names = [], _DELTAS["text"]
            return (self._delta(piece, _DELTAS["text"]),)
        if piece.isspace():
            self._blank += piece
            return ()
        return self._start_text(piece)

    def end(self, part: Part) -> Sequence[Json]:
        if type(part) is Reasoning:
            if part.text:
                return [self._signature((part,)), *self._stop()]
            self._states.append(part)
        elif type(part) is ToolCall:
            if parse_object(part.arguments) is not None:
                return self._stop()
            self._has_bad_call = True  # and its block stays open: a client runs a call once it has stopped
        elif type(part) is Refusal:
            self._refused = True
        return ()

    def finish(self, finish: Finish) -> Sequence[Json]:
        if self._has_bad_call and finish.reason != "length":
            raise BadGeneration("the arguments of a tool call are not a JSON object")
        if self._block == "text" and not self._has_calls:
            self._states = []  # no provider needs the state of a finished answer back
        events = self._start_text("") if self._blank and self._index < 0 else self._between_blocks()
        reason = _REASONS.get(finish.reason) or finish.word
        if finish.reason == "stop" and (self._refused or finish.stop_sequence):
            reason = "refusal" if self._refused else "stop_sequence"
        delta = {"stop_reason": reason, "stop_sequence": finish.stop_sequence}
        ending: Json = {"type": "message_delta", "delta": delta, "usage": _write_usage(finish.usage)}
        return [*events, *self._stop(), ending, {"type": "message_stop"}]

    def _start_text(self, piece: str) -> list[Json]:
        text, self._blank = self._blank + piece, ""
        return [*self._start_block({"type": "text", "text": ""}), self._delta(text, _DELTAS["text"])]

    def _start_block(self, block: Json) -> list[Json]:
        events = self._between_blocks()
        self._index += 1
        self._block, self._delta_names = block["type"], _DELTAS[block["type"]]
        return [*events, {"type": "content_block_start", "index": self._index, "content_block": block}]

    def _between_blocks(self) -> list[Json]:
        states, self._states = self._states, []
        if not states:
            return self._stop()
        return [*self._start_block(_empty_thinking()), self._signature(states), *self._stop()]

    def _stop(self) -> list[Json]:
        was_open, self._block = self._block, None
        return [{"type": "content_block_stop", "index": self._index}] if was_open else []

    def _signature(self, reasoning: Sequence[Reasoning]) -> Json:
        return self._delta(seal(reasoning), ("signature_delta", "signature"))

    def _delta(self, piece: str, names: tuple[str, str]) -> Json:
        return {"type": "content_block_delta", "index": self._index, "delta": {"type": names[0], names[1]: piece}}


def _empty_thinking() -> Json:
    return {"type": "thinking", "thinking": "", "signature": ""}


def _message_start(start: Start) -> Json:
    message: Json = {
        "id": f"msg_{secrets.token_hex(12)}",
        "type": "message",
        "role": "assistant",
        "model": start.model,
        "content": [],
        "stop_reason": None,
        "stop_sequence": None,
        "usage": _write_usage(start.usage),
    }
    return {"type": "message_start", "message": message}


def _write_usage(usage: Usage) -> Json:
    """Usage in Anthropic's form. Its SDKs need both totals, so here an unknown count is written as zero."""
    return present(
        input_tokens=usage.input or 0,
        cache_creation_input_tokens=usage.cache_write,
        cache_read_input_tokens=usage.cache_read,
        output_tokens=usage.all_output,
        output_tokens_details=None if usage.reasoning is None else {"thinking_tokens": usage.reasoning},
    )


class MessagesStreamWriter(StreamWriter):
    def write(self, frames: Sequence[Frame]) -> bytes:
        return b"".join([_frame(event.get("type"), data or dumps(event)) for event, data in frames])

    def keepalive(self) -> bytes:
        return self.write([({"type": "ping"}, None)])

    def fail(self, problem: Problem) -> bytes:
        return self.write([(error_body(problem), None)])


def _frame(kind: object, data: bytes) -> bytes:
    """One event's bytes, with the `event:` line that clients go by and some upstreams leave out."""
    if isinstance(kind, str) and kind.isprintable():
        return b"event: %b\ndata: %b\n\n" % (kind.encode(), data)
    return b"data: %b\n\n" % data
