import json

from providers.wire.chat import CHAT
from providers.wire.gemini import GEMINI
from providers.wire.protocol import Destination
from providers.wire.quirks import Quirks
from providers.wire.reader import ReplyReader
from providers.wire.request import Request


def user(*parts):
    return {"role": "user", "parts": [{"text": part} if isinstance(part, str) else part for part in parts]}


def model(*parts):
    return user(*parts) | {"role": "model"}


def call(name="tide", signature=None, **fields):
    part = {"functionCall": {"name": name, "args": {}, **fields}}
    return part | {"thoughtSignature": signature} if signature else part


def response(name="tide", **fields):
    return {"functionResponse": {"name": name, "response": {"output": "low"}, **fields}}


def chunk(*parts, reason=None, **fields):
    return {"candidates": [{"content": model(*parts), **({"finishReason": reason} if reason else {})}], **fields}


def destination(**quirks):
    return Destination("issuer", "m", False, Quirks(**quirks), max_output_tokens=1000, adjusted=[])


def render(client, upstream, body, target=None, cached_reasoning=None):
    request = Request.read(client, body, False)
    request.cached_reasoning = cached_reasoning or {}
    return json.loads(json.dumps(request.render(upstream, target or destination())[0]))


def read_stream(client, upstream, chunks):
    """The reader, once it has read `chunks` from the upstream for this client, and the reply's Finish."""
    question = {"messages": [{"role": "user", "content": "Hi"}]} if client is CHAT else {"contents": [user("Hi")]}
    _, translator = Request.read(client, question, True).render(upstream, destination())
    reader = ReplyReader(upstream, upstream.decoder("issuer", "m"), translator)
    reader.feed(b"".join(b"data: %b\r\n\r\n" % json.dumps(one).encode() for one in chunks))
    return reader, reader.close()


def from_chat(*deltas, reason="stop", **fields):
    """The chunks that a Gemini client gets for these deltas of a Chat upstream."""
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
    reader, _ = read_stream(GEMINI, CHAT, [*chunks, {"choices": [{"finish_reason": reason}], **fields}])
    return [payload for payload, _ in reader.frames]


def chat_call(arguments, index=0):
    return {"tool_calls": [{"index": index, "id": f"c{index}", "function": {"name": "tide", "arguments": arguments}}]}
