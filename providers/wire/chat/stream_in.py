"""A Chat upstream's chunks, read as neutral events."""

from typing import Any

from providers.wire.conversation import Media, Native
from providers.wire.decoder import Decoder
from providers.wire.errors import BadGeneration, Garbled, UpstreamError
from providers.wire.events import NO_USAGE, Finish, Reason, Usage, count
from providers.wire.json import Json, object_at, to_text

_REASONS: dict[str, Reason] = {
    "stop": "stop",
    "eos": "stop",
    "eos_token": "stop",
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_calls": "tool_calls",
    "function_call": "tool_calls",
    "length": "length",
    "model_length": "length",
    "max_tokens": "length",
    "content_filter": "content_filter",
    "sensitive": "content_filter",
}
_FAILURES = ("error", "network_error", "insufficient_system_resource", "abort", "aborted")


class ChatDecoder(Decoder):
    def __init__(self, issuer: str, model: str) -> None:
        super().__init__(issuer, model)
        self._finishes: dict[int, str | None] = {}  # of each choice seen
        self._calls: list[str | None] = []  # the upstream's ids; a call's key is its position here
        self._call_at: dict[object, int] = {}
        self._nameless: dict[object, tuple[str | None, list[str]]] = {}  # ids and arguments, by the upstream's index
        self._has_custom_calls = False
        self._details: list[Json] = []

    def feed(self, payload: Json) -> None:
        if payload.get("error") or payload.get("object") == "error":
            raise UpstreamError(payload)
        if not self.id:  # Azure's first chunk has neither
            self.id, self.model = str(payload.get("id") or ""), str(payload.get("model") or self.model)
        usage = payload.get("usage")
        if groq := payload.get("x_groq"):
            if groq.get("error"):
                raise UpstreamError(groq)
            usage = usage or groq.get("usage")
        if usage:
            self.usage = read_usage(usage)
            if payload.get("citations") or payload.get("search_results"):  # Perplexity's
                self.annotations.add("citations")
        for choice in payload.get("choices") or ():
            index = choice.get("index") or 0
            if delta := choice.get("delta"):
                self._other_choice(index, delta) if index else self._delta(delta)
            if reason := choice.get("finish_reason") or choice.get("error"):
                self._finish(index, reason, choice)
            elif index not in self._finishes:
                self._finishes[index] = None
                self.ending = self.complete = self.normal_end = False

    def done(self) -> None:
        self._end_details()
        self.ending = self.complete = True

    def close(self) -> Finish:
        if self.complete and self._nameless and self.reason != "length":
            raise BadGeneration("a tool call has no name")
        return super().close()

    def omitted(self) -> list[Json]:
        """opencode asks again and again until it sees a finish reason."""
        if self._finishes.get(0):
            return []
        choice = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if self._calls else "stop"}
        return [{"id": self.id, "object": "chat.completion.chunk", "model": self.model, "choices": [choice]}]

    def _delta(self, delta: Json) -> None:
        content = delta.get("content")
        if len(delta) == 1 and type(content) is str and not self._details:
            return self.text(content)
        self.reasoning(delta.get("reasoning_content") or delta.get("reasoning") or "")
        for detail in delta.get("reasoning_details") or ():
            add_detail(self._details, detail)
        calls = delta.get("tool_calls")
        if content or calls:
            self._end_details()
        self._content_list(content) if isinstance(content, list) else self.text(content or "")
        self.refusal(delta.get("refusal") or "")
        for call in calls or ():
            self._call(call)
        for image in delta.get("images") or ():
            self.whole(Media.from_url("image", image["image_url"]["url"]))
        for field in ("audio", "function_call", "executed_tools"):
            if delta.get(field):
                self.whole(Native(field))
        if delta.get("annotations"):
            self.annotations.add("annotations")
        return None

    def _content_list(self, parts: list[Json]) -> None:
        for part in parts:
            if part.get("type") == "thinking":
                thinking = part.get("thinking") or ""
                self.reasoning(thinking if isinstance(thinking, str) else "".join(t.get("text", "") for t in thinking))
            elif part.get("type") == "text":
                self.text(part.get("text") or "")
            elif part.get("type") == "reference":  # Mistral's
                self.annotations.add("citations")

    def _call(self, call: Json) -> None:
        function = call.get("function")
        if function is None and call.get("custom") is not None:
            self._has_custom_calls = True
            return self.whole(Native("custom tool call"))
        call_id, index, function = call.get("id"), call.get("index"), function or {}
        name, arguments, key = function.get("name"), function.get("arguments") or "", self._call_at.get(index)
        if not isinstance(arguments, str):
            arguments = to_text(arguments)
        if name and (key is None or self._is_another_call(key, call_id, arguments)):
            earlier_id, earlier = self._nameless.pop(index, (None, []))
            key, arguments = self._open_call(call, call_id or earlier_id, name), "".join([*earlier, arguments])
        if key is not None:
            self.arguments(key, arguments)
            if index != key and not self._has_custom_calls:  # the SDKs take the index for a position in a list
                call["index"], self.amended = key, True
        elif call_id or arguments:  # the name may come in a later delta
            self._nameless.setdefault(index, (call_id, []))[1].append(arguments)
        return None

    def _is_another_call(self, key: int, call_id: str | None, arguments: str) -> bool:
        """Some servers give every call the same index, and some of those give no id either."""
        if call_id:
            return call_id != self._calls[key]
        return arguments.startswith("{") and not self._must_wait()

    def _open_call(self, call: Json, call_id: str | None, name: str) -> int:
        key = self._call_at[call.get("index")] = len(self._calls)
        self._calls.append(call_id)
        if extra := call.get("extra_content"):  # where Gemini's Chat endpoint puts its signature
            self.end_reasoning({"extra_content": extra}, is_content=False)
        self.open_call(key, call_id, name)
        return key

    def _other_choice(self, index: int, delta: Json) -> None:
        text = delta.get("content")
        if isinstance(text, str):
            self.size += len(text)
            self.other_choices.setdefault(index, []).append(text)
        if (isinstance(text, str) and text.strip()) or delta.get("tool_calls") or delta.get("refusal"):
            self.has_content = True

    def _finish(self, index: int, reason: str, choice: Json) -> None:
        if choice.get("error"):
            raise UpstreamError(choice)
        if "malformed_function_call" in reason.lower():  # from Gemini's Chat endpoint
            raise BadGeneration(f"the model stopped with finish reason {reason!r}")
        if reason in _FAILURES:
            raise Garbled(f"the model stopped with finish reason {reason!r}")
        self._finishes[index] = reason
        if index == 0:
            self._end_details()
            self.reason, self.native_reason = _REASONS.get(reason, "other"), reason
        self.ending = self.complete = all(self._finishes.values())
        self.normal_end = all(finish == "stop" for finish in self._finishes.values())

    def _end_details(self) -> None:
        if details := self._details:
            self._details = []
            self.end_reasoning({"reasoning_details": details}, is_content=any(d.get("data") for d in details))


def add_detail(details: list[Json], piece: Json) -> None:
    """OpenRouter streams a block of `reasoning_details` in pieces, and wants it back whole."""
    last = details[-1] if details else {}
    same_block = (last.get("type"), last.get("index")) == (piece.get("type"), piece.get("index"))
    if not details or not same_block or "data" in piece or last.get("signature"):
        details.append(dict(piece))
        return
    for name, value in piece.items():
        if name in ("text", "summary"):
            last[name] = (last.get(name) or "") + (value or "")
        elif value:
            last[name] = value


def read_usage(usage: Any) -> Usage:
    if not isinstance(usage, dict):
        return NO_USAGE
    prompt, completion = count(usage.get("prompt_tokens")), count(usage.get("completion_tokens"))
    given, written = object_at(usage, "prompt_tokens_details"), object_at(usage, "completion_tokens_details")
    reasoning = count(written.get("reasoning_tokens"))
    if prompt is not None and completion is not None:
        # xAI and Gemini's Chat endpoint leave reasoning out of the completion. Only the total shows it.
        unlisted = (count(usage.get("total_tokens")) or 0) - prompt - completion
        if unlisted > 0 and reasoning in (None, unlisted) and not given.get("audio_tokens"):
            completion, reasoning = completion + unlisted, unlisted
    return Usage.from_totals(
        prompt,
        completion,
        cache_read=given.get("cached_tokens", usage.get("prompt_cache_hit_tokens")),
        cache_write=given.get("cache_write_tokens"),
        reasoning=reasoning,
    )
