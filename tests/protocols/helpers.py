import json
from itertools import product

import pytest

from tests.support.clients import PROTOCOLS, http_client
from tests.support.gateway import connection
from tests.support.upstream import Raw

each_pair = pytest.mark.parametrize(("client", "protocol"), list(product(PROTOCOLS, repeat=2)))
ASK = {"role": "user", "content": "Tide at A?"}


def each_protocol(*but):
    return pytest.mark.parametrize("protocol", [name for name in PROTOCOLS if name not in but])


def each_client(*but):
    return pytest.mark.parametrize("client", [name for name in PROTOCOLS if name not in but])


def use(gateway, upstream, protocol="chat", **fields):
    """One connection, `a`, to be called as `a/m`."""
    gateway.configure(connections=[connection("a", upstream, protocol, **fields)])


def post(gateway, client, **fields):
    """Posts a question to `a/m` as plain JSON, with `fields` over it. A field that is None is left out."""
    request = gateway.client(client).request("a/m", ASK["content"])
    body = {name: value for name, value in (request.pop("json") | fields).items() if value is not None}
    return http_client().post(**request, content=json.dumps(body))


def chat_call(call_id, arguments="{}", name="tide"):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def tool_turn(call_id, result="low"):
    return [
        {"role": "assistant", "content": None, "tool_calls": [chat_call(call_id)]},
        {"role": "tool", "tool_call_id": call_id, "content": result},
    ]


def sse(*payloads):
    return Raw([f"data: {one if isinstance(one, str) else json.dumps(one)}\n\n" for one in payloads])


def chat_stream(*deltas, finish="stop"):
    choices = [*({"delta": delta} for delta in deltas), {"delta": {}, "finish_reason": finish}]
    head = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    return sse(*(head | {"choices": [{"index": 0, **choice}]} for choice in choices), "[DONE]")


def sent(upstream):
    return upstream.requests[-1].json


def roles(upstream):
    return [message["role"] for message in sent(upstream)["messages"]]


def adjustments(reply):
    return set(filter(None, reply.headers.get("x-turnout-adjusted", "").split("; ")))
