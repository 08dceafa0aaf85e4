"""Between a whole Chat completion and its chunks."""

from collections.abc import Sequence

from providers.wire.chat.stream_in import is_flat_error, join_details
from providers.wire.errors import Garbled, UpstreamError
from providers.wire.json import Json, without

_GROWING = ("content", "refusal", "reasoning_content", "reasoning", "arguments", "input", "data", "transcript")


def unfold(body: Json) -> Sequence[Json]:
    if not isinstance(body.get("choices"), list):
        raise (UpstreamError(body) if body.get("error") or is_flat_error(body) else Garbled("the reply has no choices"))
    head = without(body, "choices", "usage") | {"object": "chat.completion.chunk"}
    deltas, finishes = [], []
    for position, choice in enumerate(body["choices"]):
        index, delta = choice.get("index", position), choice.get("message") or choice.get("delta") or {}
        if calls := delta.get("tool_calls"):
            calls = calls if isinstance(calls, list) else [calls]
            delta = delta | {"tool_calls": [call | {"index": at} for at, call in enumerate(calls)]}
        deltas.append(without(choice, "message") | {"index": index, "delta": dict(delta), "finish_reason": None})
        finishes.append({"index": index, "delta": {}, "finish_reason": choice.get("finish_reason")})
    chunks = [head | {"choices": deltas}, head | {"choices": finishes}]
    return [*chunks, head | {"choices": [], "usage": body["usage"]}] if body.get("usage") else chunks


def fold(chunks: Sequence[Json]) -> Json:
    body: Json = {}
    choices: dict[int, _Choice] = {}
    for chunk in chunks:
        body.update((name, value) for name, value in chunk.items() if value)
        for choice in chunk.get("choices") or ():
            index = choice.get("index") or 0
            (choices.get(index) or choices.setdefault(index, _Choice(index))).add(choice)
    return body | {"object": "chat.completion", "choices": [choices[index].whole() for index in sorted(choices)]}


class _Choice:
    def __init__(self, index: int) -> None:
        self.fields: Json = {"index": index, "finish_reason": None}
        self.message: Json = {}
        self.calls: dict[int, Json] = {}

    def add(self, choice: Json) -> None:
        for name, value in choice.items():
            if name == "logprobs" and value:
                _grow(self.fields.setdefault(name, {}), value)
            elif value and name not in ("delta", "message"):
                self.fields[name] = value
        delta = choice.get("delta") or {}
        _grow(self.message, without(delta, "tool_calls"))
        for piece in delta.get("tool_calls") or ():
            call = self.calls.setdefault(piece["index"], {})
            _grow(call, without(piece, "index"))

    def whole(self) -> Json:
        message: Json = {"role": "assistant", "content": None} | _joined(self.message)
        if details := message.get("reasoning_details"):
            message["reasoning_details"] = join_details(details)
        if self.calls:
            message |= {"content": message["content"] or None, "tool_calls": list(map(_joined, self.calls.values()))}
        return self.fields | {"message": message}


class _Pieces(list[str]):
    """Text that is still growing. Joining it once keeps a long reply linear."""


def _grow(whole: Json, delta: Json) -> None:
    for name, value in delta.items():
        if isinstance(value, dict):
            _grow(whole.setdefault(name, {}), value)
        elif isinstance(value, list) or (isinstance(value, str) and name in _GROWING):
            whole.setdefault(name, _Pieces() if name in _GROWING else []).extend(
                value if isinstance(value, list) else (value,)
            )
        elif value is not None and not whole.get(name):
            whole[name] = value


def _joined(grown: Json) -> Json:
    return {name: _join(value) for name, value in grown.items()}


def _join(value: object) -> object:
    if isinstance(value, dict):
        return _joined(value)
    return "".join(value) if isinstance(value, _Pieces) else value


def model_list(names: Sequence[str]) -> Json:
    models = [{"id": name, "object": "model", "created": 0, "owned_by": "turnout"} for name in names]
    return {"object": "list", "data": models}
