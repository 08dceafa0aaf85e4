"""A provider with no model behind it, so that clients can be wired up without an account."""

import re
import time

import httpx

from providers.wire.chat.whole import fold, model_list
from providers.wire.json import Json, dumps, loads

MODELS = ("echo", "down")
_QUOTED_CHARACTERS = 500


class DemoTransport(httpx.AsyncBaseTransport):
    """Answers Chat requests in this process."""

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        if request.method == "GET":
            return httpx.Response(200, content=dumps(model_list(MODELS)))
        if not request.url.path.endswith("/chat/completions"):
            return _error(400, "The demo answers conversations only.")
        body = loads(await request.aread())
        if body["model"] == "down":
            return _error(503, "This demo model is always down, to show a fallback.")
        if body["model"] != "echo":
            return _error(404, f"The demo has no such model. It has {' and '.join(MODELS)}.")
        chunks = _echo(body["messages"])
        if body.get("stream"):
            return httpx.Response(200, content=b"".join(b"data: %b\n\n" % dumps(chunk) for chunk in chunks))
        return httpx.Response(200, content=dumps(fold(chunks)))


def _error(status: int, message: str) -> httpx.Response:
    return httpx.Response(status, json={"error": {"message": message}})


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
