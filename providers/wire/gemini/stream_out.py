"""Neutral events, written as Gemini chunks."""

import secrets
from collections.abc import Sequence

from providers.wire.conversation import Media, Part, Reasoning, Refusal, ToolCall
from providers.wire.envelope import seal
from providers.wire.errors import BadGeneration
from providers.wire.events import Finish, Start, Usage
from providers.wire.gemini.media import write_media
from providers.wire.gemini.signatures import PLACEHOLDER
from providers.wire.json import Json, parse_object, present
from providers.wire.protocol import Encoder

_REASONS = {"stop": "STOP", "tool_calls": "STOP", "length": "MAX_TOKENS", "content_filter": "SAFETY", "other": "OTHER"}


class GeminiEncoder(Encoder):
    def __init__(self) -> None:
        self._model = self._id = ""
        self._open: type | None = None
        self._reasoning: list[Reasoning] = []  # not yet sealed
        self._calls: list[Json] = []  # parallel calls go in one chunk, as SDKs make a turn of each chunk
        self._bad_call = self._refused = False

    def start(self, start: Start) -> Sequence[Json]:
        self._model, self._id = start.model, secrets.token_urlsafe(16)
        return ()

    def open(self, part: Part) -> Sequence[Json]:
        self._open = type(part)
        self._refused |= type(part) is Refusal
        return ()

    def grow(self, text: str) -> Sequence[Json]:
        if self._open is ToolCall:
            return ()
        if self._open is Reasoning:
            return (self._chunk({"text": text, "thought": True}),)
        return (self._chunk(self._signed({"text": text})),)

    def end(self, part: Part) -> Sequence[Json]:
        if type(part) is Reasoning:
            self._reasoning.append(part)
        elif type(part) is ToolCall:
            self._hold(part)
        elif type(part) is Media:
            return (self._chunk(self._signed(write_media(part))),)
        return ()

    def finish(self, finish: Finish) -> Sequence[Json]:
        if self._bad_call and finish.reason != "length":
            raise BadGeneration("the arguments of a tool call are not a JSON object")
        # The SDK's chats forget a reply if any of its chunks has no part.
        chunk = self._chunk(self._calls.pop() if self._calls and not self._reasoning else self._signed({"text": ""}))
        reason = "content_filter" if self._refused and finish.reason == "stop" else finish.reason
        message = finish.native_reason if reason == "other" else None
        chunk["candidates"][0] |= present(finishReason=_REASONS[reason], finishMessage=message)
        return (chunk | {"usageMetadata": write_usage(finish.usage)} if finish.usage.known else chunk,)

    def _hold(self, call: ToolCall) -> None:
        arguments = parse_object(call.arguments)
        if arguments is None:
            self._bad_call = True
            return
        part = self._signed({"functionCall": {"id": call.id, "name": call.name, "args": arguments}})
        if not self._calls:  # the next turn may go to Gemini itself
            part.setdefault("thoughtSignature", PLACEHOLDER)
        self._calls.append(part)

    def _signed(self, part: Json) -> Json:
        """Attaches the pending reasoning to a part, because Gemini CLI drops thought parts from its history."""
        if self._reasoning:
            part["thoughtSignature"] = seal(self._reasoning)
            self._reasoning = []
        return part

    def _chunk(self, part: Json) -> Json:
        parts = [part]
        if self._calls:
            parts, self._calls = [*self._calls, part], []
        candidate = {"content": {"role": "model", "parts": parts}, "index": 0}
        return {"candidates": [candidate], "modelVersion": self._model, "responseId": self._id}


def write_usage(usage: Usage) -> Json:
    return present(
        promptTokenCount=usage.all_input,
        cachedContentTokenCount=usage.cache_read or None,
        candidatesTokenCount=usage.output,
        thoughtsTokenCount=usage.reasoning or None,
        totalTokenCount=usage.all_input + usage.all_output,
    )
