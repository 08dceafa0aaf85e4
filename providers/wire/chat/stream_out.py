"""Neutral events, written as Chat chunks; and the stream that a Chat client reads."""

import secrets
import time
from collections.abc import Sequence

from providers.wire.chat.errors import error_body
from providers.wire.conversation import Media, Part, Reasoning, Refusal, Text, ToolCall
from providers.wire.errors import Problem, Unsupported
from providers.wire.events import Finish, Start, Usage
from providers.wire.json import Json, dumps, present
from providers.wire.protocol import Encoder, Frame, Outline, StreamWriter

_TEXT_FIELDS: dict[type, str] = {Text: "content", Refusal: "refusal", Reasoning: "reasoning_content"}


class ChatEncoder(Encoder):
    def __init__(self) -> None:
        self._head: Json = {}
        self._field: str | None = None  # where the open part's text goes; None for a tool call
        self._calls = 0

    def start(self, start: Start) -> Sequence[Json]:
        self._head = {
            "id": f"chatcmpl-{secrets.token_hex(12)}",
            "object": "chat.completion.chunk",
            "created": int(time.time()),
            "model": start.model,
        }
        return (self._chunk({"role": "assistant", "content": ""}),)

    def open(self, part: Part) -> Sequence[Json]:
        self._field = _TEXT_FIELDS.get(type(part))
        if type(part) is ToolCall:
            self._calls += 1
            function = {"name": part.name, "arguments": ""}
            return (self._call_chunk({"id": part.id, "type": "function", "function": function}),)
        if type(part) is Media:
            if part.kind != "image":
                raise Unsupported(f"The reply holds {part.describe()}, which Chat Completions cannot carry.")
            return (self._chunk({"images": [{"type": "image_url", "image_url": {"url": part.as_url()}}]}),)
        return ()

    def grow(self, text: str) -> Sequence[Json]:
        if self._field:
            return (self._chunk({self._field: text}),)
        return (self._call_chunk({"function": {"arguments": text}}),)

    def finish(self, finish: Finish) -> Sequence[Json]:
        last, usage = self._chunk({}, finish.word if finish.reason == "other" else finish.reason), finish.usage
        return (last, self._head | {"choices": [], "usage": write_usage(usage)}) if usage.known else (last,)

    def _call_chunk(self, fields: Json) -> Json:
        return self._chunk({"tool_calls": [{"index": self._calls - 1, **fields}]})

    def _chunk(self, delta: Json, finish_reason: str | None = None) -> Json:
        return {**self._head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


def write_usage(usage: Usage) -> Json:
    written: Json = {
        "prompt_tokens": usage.all_input,
        "completion_tokens": usage.all_output,
        "total_tokens": usage.all_input + usage.all_output,
    }
    if cache := present(cached_tokens=usage.cache_read, cache_write_tokens=usage.cache_write):
        written["prompt_tokens_details"] = cache
    if usage.reasoning is not None:
        written["completion_tokens_details"] = {"reasoning_tokens": usage.reasoning}
    return written


class ChatStreamWriter(StreamWriter):
    def __init__(self, model: str, outline: Outline) -> None:
        self._wants_usage = outline.wants_usage

    def write(self, frames: Sequence[Frame]) -> bytes:
        return b"".join(
            [
                b"data: %b\n\n" % (data or dumps(chunk))
                for chunk, data in frames
                # The gateway always asks for the usage chunk. A client that did not may trip over its lack of choices.
                if self._wants_usage or chunk.get("choices") or not chunk.get("usage")
            ]
        )

    def keepalive(self) -> bytes:
        return b": keep-alive\n\n"

    def fail(self, problem: Problem) -> bytes:
        return b"data: %b\n\n" % dumps(error_body(problem))

    def close(self) -> bytes:
        return b"data: [DONE]\n\n"
