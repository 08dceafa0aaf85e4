"""Requests and replies taken through the Responses protocol without a server."""

import json

import httpx2
import openai

from providers.wire.chat import CHAT
from providers.wire.protocol import Destination
from providers.wire.quirks import Quirks
from providers.wire.reader import ReplyReader
from providers.wire.request import Request
from providers.wire.responses import RESPONSES

ASK = {"role": "user", "content": "Tide at Dover?"}
TIDE = {"type": "function", "name": "tide", "parameters": {"type": "object", "properties": {}}}
CREATED = {"type": "response.created", "response": {"id": "resp_up", "model": "m", "status": "in_progress"}}


def render(body, client=RESPONSES, upstream=CHAT, *, stream=False, limit=None, cached_reasoning=None, **quirks):
    """The upstream's body, the adjustments, and the reply's translator."""
    destination = Destination("here", "m", stream, Quirks(**quirks), limit)
    request = Request.read(client, body, stream)
    before = json.dumps(body)
    request.cached_reasoning = cached_reasoning or {}
    if obstacle := request.obstacle(upstream, destination.quirks):
        raise obstacle
    sent, translator = request.render(upstream, destination)
    assert json.dumps(body) == before
    return sent, destination.adjusted, translator


def read(reply, upstream=RESPONSES, translator=None):
    """Reads a whole body, or a list of events as a stream. Gives the reader and the finish."""
    reader = ReplyReader(upstream, upstream.decoder("here", "m"), translator)
    if isinstance(reply, dict):
        reader.feed(json.dumps(reply).encode())
    else:
        for event in reply:
            reader.feed(f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode())
    return reader, reader.close()


def from_chat(*deltas, finish="stop", usage=None, **request):
    """The frames that a Responses client gets for a Chat upstream's deltas."""
    chunks = [{"model": "m", "choices": [{"delta": delta}]} for delta in deltas]
    chunks.append({"choices": [{"finish_reason": finish}], "usage": usage})
    return read(chunks, CHAT, render({"input": [ASK], **request})[2])[0].frames


def folded(frames):
    return RESPONSES.fold([event for event, _ in frames])


def chat_call(name, arguments, index=0, call_id=None):
    function = {"name": name, "arguments": arguments}
    return {"tool_calls": [{"index": index, "id": call_id or f"c{index}", "function": function}]}


def said(text):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": "msg_up", "role": "assistant", "status": "completed", "content": content}


def response(*output, status="completed", **fields):
    return {"id": "resp_up", "object": "response", "model": "m", "status": status, "output": list(output), **fields}


def completed(*output, **fields):
    return {"type": "response.completed", "response": response(*output, **fields)}


def new_stream_writer():
    return RESPONSES.stream_writer("asked", RESPONSES.outline({"input": "Hi"}))


def events_in(stream):
    return [json.loads(line[6:]) for line in stream.split(b"\n") if line.startswith(b"data: {")]


def sdk(stream):
    """The official client, with `stream` as the answer to whatever it asks."""
    answer = httpx2.Response(200, content=stream, headers={"content-type": "text/event-stream"})
    return openai.OpenAI(api_key="made-up", http_client=httpx2.Client(transport=httpx2.MockTransport(lambda _: answer)))


def accumulated(stream):
    with sdk(stream).responses.stream(model="m", input="Hi") as events:
        list(events)
        return events.get_final_response()
