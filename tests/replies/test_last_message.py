"""What is refused before anything is sent."""

import json

import pytest

from tests.routing.helpers import both_ways

HISTORY = {"chat": "messages", "messages": "messages", "responses": "input", "gemini": "contents"}
SCHEMA = {"type": "object", "properties": {}}
TOOL = {
    "chat": {"type": "function", "function": {"name": "tide"}},
    "responses": {"type": "function", "name": "tide", "parameters": SCHEMA},
    "messages": {"name": "tide", "input_schema": SCHEMA},
    "gemini": {"functionDeclarations": [{"name": "tide"}]},
}
NAMES_WIND = {
    "chat": {"tool_choice": {"type": "function", "function": {"name": "wind"}}},
    "responses": {"tool_choice": {"type": "function", "name": "wind"}},
    "messages": {"tool_choice": {"type": "tool", "name": "wind"}},
    "gemini": {"toolConfig": {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["wind"]}}},
}
DEMANDS_A_TOOL = {
    "chat": {"tool_choice": "required"},
    "responses": {"tool_choice": "required"},
    "messages": {"tool_choice": {"type": "any"}},
    "gemini": {"toolConfig": {"functionCallingConfig": {"mode": "ANY"}}},
}


def history(protocol, *roles):
    if protocol == "gemini":
        return {"contents": [{"role": role.replace("assistant", "model"), "parts": [{"text": "Hi"}]} for role in roles]}
    return {HISTORY[protocol]: [{"role": role, "content": "Hi"} for role in roles]}


@pytest.fixture
def complaint(gateway, upstream, sdk):
    gateway.route(upstream, reask_template="Again.")

    def complaint(**fields):
        reply = sdk.post("smart", **fields)
        assert (reply.status_code, reply.headers["x-turnout-error"]) == (400, "provider_invalid_request")
        assert not upstream.requests
        return reply.json()["error"]["message"]

    return complaint


@both_ways
def test_a_prefill_is_refused(sdk, complaint, stream):
    assert f"{HISTORY[sdk.protocol]}[1]" in complaint(stream=stream, **history(sdk.protocol, "user", "assistant"))


@pytest.mark.parametrize("sdk", ["chat", "responses", "messages"], indirect=True)
def test_trailing_system_messages_are_left_aside(upstream, sdk, complaint):
    assert "prefill" in complaint(**history(sdk.protocol, "user", "assistant", "system"))
    assert sdk.post("smart", **history(sdk.protocol, "user", "system")).status_code == 200


def test_each_refusal_names_its_place(sdk, complaint):
    protocol = sdk.protocol
    assert HISTORY[protocol] in complaint(**history(protocol))
    assert f"{HISTORY[protocol]}[0]" in complaint(**history(protocol, "narrator", "user"))
    other = json.loads(json.dumps(TOOL[protocol]).replace('"tide"', '"tide", "description": "Other."'))
    assert "'tide' more than once" in complaint(tools=[TOOL[protocol], other])
    assert "'wind'" in complaint(tools=[TOOL[protocol]], **NAMES_WIND[protocol])
    assert "declares none" in complaint(**DEMANDS_A_TOOL[protocol])


def test_a_continuation_prompt_follows_a_final_assistant_message_and_no_other(gateway, upstream, sdk, complaint):
    ending_in_assistant = history(sdk.protocol, "user", "assistant")
    assert "`continuation_prompt`" in complaint(**ending_in_assistant)
    gateway.route(upstream, continuation_prompt="Go {on}.")
    assert "appended the continuation prompt" in sdk.post("smart", **ending_in_assistant).headers["x-turnout-adjusted"]
    sdk.post("smart", **history(sdk.protocol, "user"))
    continued, plain = ([(m["role"], m["content"]) for m in request.json["messages"]] for request in upstream.requests)
    assert (continued, plain) == ([("user", "Hi"), ("assistant", "Hi"), ("user", "Go {on}.")], [("user", "Hi")])
