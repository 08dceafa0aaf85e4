"""One table of scenarios, for each official SDK against each kind of upstream, whole and streamed."""

import base64
import json

import pytest

from tests.protocols.helpers import each_client, use
from tests.routing.helpers import refusal
from tests.support.clients import PNG, PROTOCOLS, TIDE, Tool
from tests.support.upstream import BEDROCK_PROTOCOLS, VERTEX_PROTOCOLS, Call, Error, Fail, Reply, Usage

TEXT = 'Low: 水 🌊 "quoted"\u2028\n'
CALLS = [Call("tide", {"port": "A"}), Call("tide", {"port": "水"}), Call("wind")]
WIND = Tool("wind")


def text(sdk, upstream, stream):
    upstream.script(Reply(TEXT, usage=Usage(11, 7, cache_read=5, reasoning=3), model="m-0101"))
    chat = sdk.conversation("a/m", system="Be brief.")
    result = chat.say("Tide at Å?", stream=stream)
    assert (result.text, result.finish) == (TEXT, "stop")
    if upstream.requests[-1].protocol == "converse":  # it does not count reasoning apart, nor name a model up front
        assert result.usage == Usage(11, 10, cache_read=5)
    else:
        assert (result.model, result.usage) == ("m-0101", Usage(11, 7, cache_read=5, reasoning=3))
    chat.say("Sure?", stream=stream)
    body = upstream.requests[-1].body.decode()
    assert all(words in body for words in ("Be brief.", "Tide at Å?", "🌊", "Sure?"))


def parallel_tools(sdk, upstream, stream):
    upstream.script(Reply("Looking.", calls=CALLS), "Done.")
    chat = sdk.conversation("a/m", tools=[TIDE, WIND])
    result = chat.say("Tides?", stream=stream)
    assert (result.text, result.calls, result.finish) == ("Looking.", CALLS, "tool_calls")
    assert chat.answer_tools(["ebbing", "flooding", "gusty"], stream=stream).text == "Done."
    body = upstream.requests[-1].body.decode()
    assert body.index("ebbing") < body.index("flooding") < body.index("gusty")


def reasoning_tool_turns(sdk, upstream, stream):
    thoughts = ["Look it up.", "And the other."]
    upstream.script(
        Reply(reasoning=thoughts[0], calls=CALLS[:2]), Reply(reasoning=thoughts[1], calls=CALLS[:1]), "Low."
    )
    chat = sdk.conversation("a/m", tools=[TIDE], reasoning=True)
    assert chat.say("Tides?", stream=stream).reasoning == thoughts[0]
    assert chat.answer_tools("low", stream=stream).reasoning == thoughts[1]
    result, last = chat.answer_tools("low", stream=stream), upstream.requests[-1]
    assert (result.text, result.headers["x-turnout-attempts"]) == ("Low.", "1")
    for thought in thoughts:
        state = thought if last.protocol == "chat" else upstream.signature(thought)
        # Google's SDK sends a signature back in the other base64 alphabet.
        assert state in last.body.decode().replace("-", "+").replace("_", "/")
    if last.protocol in ("messages", *BEDROCK_PROTOCOLS):
        assert last.json.get("additionalModelRequestFields", last.json)["thinking"]["type"] == "enabled"


def image_in_a_tool_result(sdk, upstream, stream):
    upstream.script(Reply(calls=CALLS[:2]), "A red dot.")
    chat = sdk.conversation("a/m", tools=[TIDE])
    chat.say("Chart?", stream=stream)
    assert chat.answer_tools("See the chart.", image=PNG, stream=stream).text == "A red dot."
    last, data = upstream.requests[-1], base64.b64encode(PNG).decode()
    field = {"chat": "url", "responses": "image_url", "converse": "bytes"}.get(last.protocol, "data")
    value = data if field in ("data", "bytes") else f"data:image/png;base64,{data}"
    assert f'"{field}": "{value}"'.replace("_", "/") in json.dumps(last.json).replace("-", "+").replace("_", "/")


def structured_output(sdk, upstream, stream):
    upstream.script('{"port": "A"}')
    assert sdk.say("a/m", schema=TIDE.parameters, stream=stream).text == '{"port": "A"}'
    assert b'"required":["port"]' in upstream.requests[-1].body.replace(b"\\", b"")  # Converse has it as text


def stops_that_are_not_normal(sdk, upstream, stream):
    upstream.script(Reply("One two", finish="length"), Reply("One", finish="filter"), Reply("One", finish="NOVEL"))
    result = sdk.say("a/m", max_tokens=77, stream=stream)
    assert (result.text, result.finish) == ("One two", "length")
    assert b'okens":77' in upstream.requests[-1].body
    assert sdk.say("a/m", stream=stream).finish == "filter"
    assert sdk.say("a/m", stream=stream).finish in ("novel", "NOVEL", "OTHER")


def error_before_the_commit(sdk, upstream, stream):
    upstream.script(Error(400, "That port is closed."), Reply("One", fault=Fail(error=Error(400, "No such port."))))
    error = refusal(sdk, "a/m", stream=stream)
    assert (error.status, error.category, error.message) == (400, "provider_invalid_request", "That port is closed.")
    error = refusal(sdk, "a/m", stream=stream)
    if upstream.requests[-1].protocol in BEDROCK_PROTOCOLS and not stream:  # its error's body does not say whose fault
        assert (error.status, error.partial) == (503, "")
        assert "No such port." in error.message
    else:
        assert (error.status, error.partial, error.message) == (400, "", "No such port.")


def error_after_the_commit(sdk, upstream, stream):
    upstream.script(Reply("One two three", fault=Fail(after=2, error=Error(503, "The GPUs are on fire."))))
    error = refusal(sdk, "a/m", stream=stream)
    assert (error.status, error.partial) == ((200, "One two") if stream else (503, ""))
    assert "The GPUs are on fire." in error.message


SCENARIOS = [
    text,
    parallel_tools,
    reasoning_tool_turns,
    image_in_a_tool_result,
    structured_output,
    stops_that_are_not_normal,
    error_before_the_commit,
    error_after_the_commit,
]


@each_client()
@pytest.mark.parametrize("protocol", PROTOCOLS + BEDROCK_PROTOCOLS + VERTEX_PROTOCOLS)
@pytest.mark.filterwarnings("ignore:NOVEL is not a valid FinishReason")
def test_every_scenario(gateway, upstream, client, protocol, subtests):
    use(gateway, upstream, protocol)
    sdk = gateway.client(client)
    for scenario in SCENARIOS:
        for stream in (False, True):
            with subtests.test(scenario.__name__, stream=stream):
                scenario(sdk, upstream, stream)
    assert {request.protocol for request in upstream.requests} == {protocol.removeprefix("vertex-")}
