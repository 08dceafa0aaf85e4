"""A request that is not quite in its protocol's form is understood if its meaning is plain, and the change is named."""

import base64
import copy
import json
import random

import pytest

from providers.wire.errors import Problem
from providers.wire.protocols import CLIENT_PROTOCOLS
from providers.wire.request import Request
from tests.protocols.helpers import ASK, adjustments, chat_call, each_pair, each_protocol, post, sent, use

SCHEMA = {"type": "object", "properties": {"port": {"type": "string"}}}
FUNCTION = {"name": "tide", "description": "Tides.", "parameters": SCHEMA}
TOOLS = {
    "chat": {"type": "function", "function": FUNCTION},
    "responses": {"type": "function", **FUNCTION},
    "messages": {"name": "tide", "description": "Tides.", "input_schema": SCHEMA},
    "gemini": {"functionDeclarations": [FUNCTION]},
}
CHOICES = {
    "chat": {"type": "function", "function": {"name": "tide"}},
    "responses": {"type": "function", "name": "tide"},
    "messages": {"type": "tool", "name": "tide"},
}
JPEG = base64.b64encode(b"\xff\xd8\xff\xe0" + bytes(20)).decode()
LONG_JPEG = base64.b64encode(b"\xff\xd8\xff\xe0" + bytes(80)).decode()
PNG_URL = f"data:image/png;base64,{JPEG}"
MISLABELLED = {
    "chat": {"type": "image_url", "image_url": {"url": PNG_URL}},
    "responses": {"type": "input_image", "image_url": PNG_URL},
    "messages": {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": JPEG}},
    "gemini": {"inline_data": {"mime_type": "image/png", "data": JPEG}},
}
CHAT_TURN = [
    {"role": "assistant", "content": None, "tool_calls": [chat_call("call_1", '{"port":"A"}')]},
    {"role": "tool", "tool_call_id": "call_1", "content": "low"},
]
MESSAGES_TURN = [
    {"role": "assistant", "content": [{"type": "tool_use", "id": "call_1", "name": "tide", "input": {"port": "A"}}]},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "call_1", "content": "low"}]},
]
RESPONSES_TURN = [
    {"type": "function_call", "call_id": "call_1", "name": "tide", "arguments": '{"port":"A"}'},
    {"type": "function_call_output", "call_id": "call_1", "output": "low"},
]
OWN_TURN = {
    "chat": {"messages": [ASK, *CHAT_TURN]},
    "messages": {"messages": [ASK, *MESSAGES_TURN]},
    "responses": {"input": [ASK, *RESPONSES_TURN]},
}


def saying(client, part):
    field, key = {"gemini": ("contents", "parts"), "responses": ("input", "content")}.get(
        client, ("messages", "content")
    )
    return {field: [{"role": "user", key: [part]}]}


@each_pair
def test_a_system_prompt_alone_is_answered(gateway, upstream, client, protocol):
    use(gateway, upstream, protocol)
    body = {
        "chat": {"messages": [{"role": "system", "content": "Say hello."}]},
        "responses": {"instructions": "Say hello.", "input": []},
        "messages": {"system": "Say hello.", "messages": []},
        "gemini": {"systemInstruction": {"parts": [{"text": "Say hello."}]}, "contents": []},
    }[client]
    reply = post(gateway, client, **body)
    assert reply.status_code == 200
    [turn] = sent(upstream).get("messages") or sent(upstream).get("input") or sent(upstream)["contents"]
    assert "Say hello." in json.dumps(turn)
    as_user = bool({client, protocol} & {"messages", "gemini"})
    assert (turn["role"] == "user") == as_user == any("user text" in note for note in adjustments(reply))


def test_a_system_message_alone_is_user_text_for_a_local_template(gateway, upstream):
    use(gateway, upstream, provider="llamacpp")
    post(gateway, "chat", messages=[{"role": "system", "content": "Say hello."}])
    assert sent(upstream)["messages"] == [{"role": "user", "content": "Say hello."}]


@each_pair
def test_a_tool_declared_twice_is_sent_once(gateway, upstream, client, protocol):
    use(gateway, upstream, protocol)
    reply = post(gateway, client, tools=[TOOLS[client]] * 2)
    assert upstream.requests[-1].body.count(b'"tide"') == 1
    assert "dropped a repeated tool" in adjustments(reply)
    other = json.loads(json.dumps(TOOLS[client]).replace("Tides.", "Other."))
    assert post(gateway, client, tools=[TOOLS[client], other]).status_code == 400


@each_protocol()
@pytest.mark.parametrize(
    ("client", "spelling"),
    [("chat", "messages"), ("chat", "responses"), ("messages", "chat"), ("responses", "chat")],
)
def test_another_protocols_spelling_means_the_same(gateway, upstream, client, spelling, protocol):
    use(gateway, upstream, protocol)
    strict = {"strict": False} if client == "responses" else {}
    post(gateway, client, **OWN_TURN[client], tools=[TOOLS[client] | strict], tool_choice=CHOICES[client])
    foreign = {"messages": None, "input": None} | OWN_TURN[spelling]
    reply = post(gateway, client, **foreign, tools=[TOOLS[spelling]], tool_choice=CHOICES[spelling])
    assert (reply.status_code, sent(upstream)) == (200, upstream.requests[0].json)
    assert "respelled tools written for another protocol" in adjustments(reply)


@each_pair
def test_media_has_the_type_that_its_bytes_show(gateway, upstream, client, protocol):
    use(gateway, upstream, protocol)
    reply = post(gateway, client, **saying(client, MISLABELLED[client]))
    assert b"image/jpeg" in upstream.requests[-1].body
    assert b"image/png" not in upstream.requests[-1].body
    assert "corrected a media type to image/jpeg" in adjustments(reply)


@each_protocol()
def test_media_in_a_tool_result_is_corrected_too(gateway, upstream, protocol):
    use(gateway, upstream, protocol)
    result = {"type": "tool_result", "tool_use_id": "call_1", "content": [MISLABELLED["messages"]]}
    for client in ("messages", "chat"):
        post(gateway, client, messages=[ASK, MESSAGES_TURN[0], {"role": "user", "content": [result]}])
    assert [b"image/jpeg" in request.body for request in upstream.requests] == [True, True]


@pytest.mark.parametrize("url", [LONG_JPEG, f"data:image/jpeg;base64,{LONG_JPEG[:76]}\n{LONG_JPEG[76:]}\n"])
def test_an_image_may_be_bare_or_wrapped_base64(gateway, upstream, url):
    use(gateway, upstream, "messages")
    assert adjustments(post(gateway, "chat", **saying("chat", {"type": "image_url", "image_url": {"url": url}})))
    [image] = sent(upstream)["messages"][0]["content"]
    assert image["source"] == {"type": "base64", "media_type": "image/jpeg", "data": LONG_JPEG}


@pytest.mark.parametrize("result", [{"height": 2}, [{"height": 2}], ["low"], 2])
def test_a_tools_result_may_be_bare_json(gateway, upstream, result):
    use(gateway, upstream)
    post(gateway, "chat", messages=[ASK, CHAT_TURN[0], CHAT_TURN[1] | {"content": result}])
    block = {"type": "tool_result", "tool_use_id": "call_1", "content": result}
    post(gateway, "messages", messages=[ASK, MESSAGES_TURN[0], {"role": "user", "content": [block]}])
    assert [json.loads(each.json["messages"][-1]["content"]) for each in upstream.requests] == [result, result]


@pytest.mark.parametrize("content", [{"type": "text", "text": "Hi"}, ["Hi"]])
def test_content_may_be_a_lone_part_or_strings(gateway, upstream, content):
    use(gateway, upstream)
    assert adjustments(post(gateway, "chat", messages=[{"role": "user", "content": content}]))
    assert sent(upstream)["messages"][0]["content"] == [{"type": "text", "text": "Hi"}]


def test_a_gemini_client_may_declare_a_tool_as_openai_does(gateway, upstream):
    use(gateway, upstream)
    post(gateway, "gemini", tools=[TOOLS["chat"]])
    assert sent(upstream)["tools"] == [TOOLS["chat"]]


@each_pair
def test_half_a_surrogate_pair_is_replaced(gateway, upstream, client, protocol):
    use(gateway, upstream, protocol)
    text = "cut \ud83d, whole \U0001f30a, tail \udf0a, spelled \\ud83d"
    kind = {"gemini": {}, "responses": {"type": "input_text"}}.get(client, {"type": "text"})
    reply = post(gateway, client, **saying(client, kind | {"text": text}))
    assert "cut \ufffd, whole \U0001f30a, tail \ufffd, spelled \\\\ud83d" in upstream.requests[-1].body.decode()
    assert "replaced half a surrogate pair with U+FFFD" in adjustments(reply)


@pytest.mark.parametrize("protocol", CLIENT_PROTOCOLS, ids=lambda protocol: protocol.name)
def test_any_mixture_is_read_or_refused(protocol):
    chance = random.Random(3)
    junk = [None, 1, "x", [], {}, [1], {"type": []}, [{}], *TOOLS.values(), *MISLABELLED.values(), *CHOICES.values()]

    def damaged(value):
        if chance.random() < 0.04:
            return copy.deepcopy(chance.choice(junk))
        if isinstance(value, dict):
            return {name: damaged(item) for name, item in value.items() if chance.random() > 0.03}
        return list(map(damaged, value)) if isinstance(value, list) else value

    media = list(MISLABELLED.values())
    turns = [*CHAT_TURN, *MESSAGES_TURN, *RESPONSES_TURN, {"role": "user", "content": media, "parts": media}]
    read = 0
    for _ in range(1500):
        field = chance.choice(["messages", "input", "contents"])
        choice = chance.choice([*CHOICES.values(), {"type": "allowed_tools", "tools": [CHOICES["chat"]]}])
        body = {field: [*chance.sample(turns, 2), ASK], "tools": list(TOOLS.values()), "tool_choice": choice}
        body = {name: damaged(value) for name, value in body.items() if name == field or chance.random() < 0.5}
        try:
            Request.read(protocol, body | {"system": damaged("Be brief."), "response_format": damaged({})}, False)
            read += 1
        except Problem:
            continue
    assert read > 20
