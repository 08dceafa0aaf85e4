"""A provider with no model behind it, so that clients can be wired up without an account."""

import re
import time
from dataclasses import dataclass, field

from yarl import URL

from providers.wire.chat.whole import fold, model_list
from providers.wire.json import Json, dumps, loads

MODELS = ("echo", "down")
_QUOTED_CHARACTERS = 500


@dataclass
class _Response:
    status: int
    url: URL
    body: bytes
    headers: dict[str, str] = field(default_factory=dict)

    async def read(self) -> bytes:
        body, self.body = self.body, b""
        return body

    def close(self) -> None:
        pass


def respond(url: URL, body: bytes | None) -> _Response:
    if body is None:
        return _Response(200, url, dumps(model_list(MODELS)))
    request = loads(body)
    if request["model"] == "down":
        return _error(url, 503, "This demo model is always down, to show a fallback.")
    if request["model"] != "echo":
        return _error(url, 404, f"The demo has no such model. It has {' and '.join(MODELS)}.")
    if "messages" not in request:
        return _error(url, 400, "The demo answers conversations only.")
    chunks = _echo(request["messages"])
    if request.get("stream"):
        return _Response(200, url, b"".join(b"data: %b\n\n" % dumps(chunk) for chunk in chunks))
    return _Response(200, url, dumps(fold(chunks)))


def _error(url: URL, status: int, message: str) -> _Response:
    return _Response(status, url, dumps({"error": {"message": message}}))


def _echo(messages: list[Json]) -> list[Json]:
    said = next((message.get("content") or "" for message in reversed(messages) if message["role"] == "user"), "")
    if isinstance(said, list):
        said = " ".join(str(part.get("text", "")) for part in said)
    words = re.findall(r"\S+\s*", f"This is Turnout's demo, not a model. You said: {said[-_QUOTED_CHARACTERS:]}")
    head = {"id": "chatcmpl-demo", "object": "chat.completion.chunk", "created": int(time.time()), "model": "echo"}
    deltas = [{"role": "assistant"}, *({"content": word} for word in words)]
    heard = len(said.split())  # the demo's tokens are words
    usage = {"prompt_tokens": heard, "completion_tokens": len(words), "total_tokens": heard + len(words)}
    return [
        *(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas),
        head | {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]},
        head | {"choices": [], "usage": usage},
    ]
