"""A reply may call only the tools that the request allows."""

import pytest

from tests.protocols.helpers import each_client, each_protocol, post, sent, use
from tests.support.upstream import Call, Reply

NAMES = ("tide", "wind", "erase")
SCHEMA = {"type": "object", "properties": {}}
CHAT_TOOLS = [{"type": "function", "function": {"name": name}} for name in NAMES]
FLAT_TOOLS = [{"type": "function", "name": name} for name in NAMES]
ALLOWING_TWO = {
    "chat": {"tools": CHAT_TOOLS, "tool_choice": {"type": "allowed_tools", "allowed_tools": {"tools": CHAT_TOOLS[:2]}}},
    "responses": {"tools": FLAT_TOOLS, "tool_choice": {"type": "allowed_tools", "tools": FLAT_TOOLS[:2]}},
    "gemini": {
        "tools": [{"functionDeclarations": [{"name": name} for name in NAMES]}],
        "toolConfig": {"functionCallingConfig": {"mode": "VALIDATED", "allowedFunctionNames": NAMES[:2]}},
    },
}


@each_client("messages", "gemini")
def test_allowed_tools_with_no_mode_forces_no_call(gateway, upstream, client):
    use(gateway, upstream, "messages")
    post(gateway, client, **ALLOWING_TWO[client])
    assert sent(upstream)["tool_choice"] == {"type": "auto"}
    assert [tool["name"] for tool in sent(upstream)["tools"]] == ["tide", "wind"]


@pytest.mark.parametrize("stream", [False, True])
@each_protocol()
@each_client("messages")
def test_a_call_outside_the_list_is_never_delivered(gateway, upstream, client, protocol, stream):
    gateway.route(upstream, ["a/m", "b/m"], protocol=protocol, retries=0)
    upstream.script(Reply("Erasing.", calls=[Call("erase", {})]), Reply(calls=[Call("wind", {})]))
    reply = gateway.client(client).post("smart", stream=stream, **ALLOWING_TWO[client])
    assert (reply.status_code, reply.headers["x-turnout-target"]) == (200, "b/m")
    assert "Erasing" not in reply.text
    assert not gateway.holds()


@pytest.mark.parametrize("choice", [{"type": "none"}, {"type": "tool", "name": "tide"}])
def test_a_call_against_any_other_choice_fails_the_attempt(gateway, upstream, choice):
    use(gateway, upstream)
    upstream.script(Reply(calls=[Call("erase", {})]))
    reply = post(gateway, "messages", tools=[{"name": n, "input_schema": SCHEMA} for n in NAMES], tool_choice=choice)
    assert (reply.status_code, "`tool_choice` does not allow" in reply.text) == (502, True)


@each_protocol()
def test_an_allowed_tool_is_known_under_the_name_that_the_target_had_for_it(gateway, upstream, protocol):
    use(gateway, upstream, protocol)
    upstream.script(Reply(calls=[Call("tide" if protocol == "responses" else "sea__tide", {})]))
    group = {"type": "namespace", "name": "sea", "tools": FLAT_TOOLS[:1]}
    choice = {"type": "allowed_tools", "tools": [{"type": "namespace", "name": "sea"}, FLAT_TOOLS[1]]}
    assert post(gateway, "responses", tools=[group, FLAT_TOOLS[1]], tool_choice=choice).status_code == 200
