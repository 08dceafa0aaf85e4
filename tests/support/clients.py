"""The official SDKs behind one interface, with retries off and their stream accumulators in use.

    client = Client("messages", "http://127.0.0.1:8000", key)    # the server's root, with no /v1
    chat = client.conversation("smart", tools=[TIDE], reasoning=True)
    result = chat.say("Tide at A?", stream=True)
    assert (result.calls, result.finish) == ([Call("tide", {"port": "A"})], "tool_calls")
    assert chat.answer_tools({"tide": "low"}, image=PNG).text == "It is low."

    with pytest.raises(ClientError) as caught:
        client.say("no-such-model")
    assert (caught.value.status, caught.value.category) == (404, "model_not_found")

    response = client.post("smart", stream=True, temperature=0)  # no SDK: the smallest request, plus these fields
    assert events(response)[-1].name == "message_stop"

`sdk/base.py` has the options of a conversation and the fields of Result and ClientError. `client.sdk` is the SDK.
"""

import base64
import functools
import json
import pkgutil
import re
from typing import NamedTuple

from tests.support.fake.answers import Call, Usage
from tests.support.sdk.base import ClientError, Result, Tool, http_client

__all__ = [
    "PNG",
    "PROTOCOLS",
    "TIDE",
    "Call",
    "Client",
    "ClientError",
    "Event",
    "Result",
    "Tool",
    "Usage",
    "events",
    "http_client",
    "smallest_request",
]

# By name, since each SDK takes a second or so to import.
CONVERSATIONS = {
    "chat": "tests.support.sdk.openai_sdk:ChatConversation",
    "responses": "tests.support.sdk.openai_sdk:ResponsesConversation",
    "messages": "tests.support.sdk.anthropic_sdk:MessagesConversation",
    "gemini": "tests.support.sdk.gemini_sdk:GeminiConversation",
}
PROTOCOLS = tuple(CONVERSATIONS)
TIDE = Tool("tide", {"type": "object", "properties": {"port": {"type": "string"}}, "required": ["port"]}, "Tide now.")
PNG = base64.b64decode("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC")


class Client:
    def __init__(self, protocol, base_url, key="made-up-key"):
        self.protocol, self.base_url, self.key = protocol, base_url, key

    @functools.cached_property
    def sdk(self):
        return pkgutil.resolve_name(CONVERSATIONS[self.protocol]).connect(self.base_url, self.key)

    def conversation(self, model, **options):
        return pkgutil.resolve_name(CONVERSATIONS[self.protocol])(self.sdk, model, **options)

    def say(self, model, text="Hello?", *, stream=False, **options):
        """A conversation of one turn."""
        return self.conversation(model, **options).say(text, stream=stream)

    def request(self, model, text="Hello?", *, stream=False, headers=None, **fields):
        """The `url`, `headers` and `json` of the smallest request, for any HTTP client's post()."""
        path, body = smallest_request(self.protocol, model, text, stream=stream)
        credentials = {
            "messages": {"x-api-key": self.key, "anthropic-version": "2023-06-01"},
            "gemini": {"x-goog-api-key": self.key},
        }.get(self.protocol, {"authorization": f"Bearer {self.key}"})
        return {"url": self.base_url + path, "headers": credentials | (headers or {}), "json": body | fields}

    def post(self, *args, **kwargs):
        """Send request(...) and read the whole response."""
        return http_client().post(**self.request(*args, **kwargs))

    def open(self, *args, **kwargs):
        """Send request(...), as a context manager whose response is read at will. Leaving it hangs up."""
        return http_client().stream("POST", **self.request(*args, **kwargs))


def smallest_request(protocol, model, text="Hello?", *, stream=False):
    if protocol == "gemini":
        action = "streamGenerateContent?alt=sse" if stream else "generateContent"
        return f"/v1beta/models/{model}:{action}", {"contents": [{"role": "user", "parts": [{"text": text}]}]}
    turns = [{"role": "user", "content": text}]
    path, body = {
        "chat": ("/v1/chat/completions", {"messages": turns}),
        "responses": ("/v1/responses", {"input": turns}),
        "messages": ("/v1/messages", {"messages": turns, "max_tokens": 256}),
    }[protocol]
    return path, {"model": model} | body | ({"stream": True} if stream else {})


class Event(NamedTuple):
    name: str | None
    data: dict | str  # parsed if it is JSON, so `[DONE]` stays text


def events(response):
    """The events of a response that was read to its end. Comments and stray lines are left out."""
    found = []
    for block in re.split(r"\r?\n\r?\n", response.content.decode()):
        fields = re.findall(r"^(event|data): ?(.*?)\r?$", block, re.MULTILINE)
        if lines := [value for field, value in fields if field == "data"]:
            found.append(Event(dict(fields).get("event"), _parsed("\n".join(lines))))
    return found


def _parsed(text):
    try:
        return json.loads(text)
    except ValueError:
        return text
