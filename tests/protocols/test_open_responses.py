"""Translated responses and events, against the Open Responses schema. It is not ours, and lies beside the checkout."""

import json
import threading

import pytest
from jsonschema import Draft202012Validator

from tests.support.clients import events, http_client
from tests.support.process import ROOT
from tests.support.upstream import Call, Cut, Reply

SCHEMA = ROOT.parent / "shared" / "reference" / "open-responses.openapi.json"
TIDE = {"type": "function", "name": "tide", "parameters": {"type": "object", "properties": {}}}
ALLOWED = {"type": "allowed_tools", "mode": "auto", "tools": [{"type": "function", "name": "tide"}]}
FORMAT = {"type": "json_schema", "name": "answer", "schema": {"type": "object"}}
SETTINGS = {"instructions": "Be brief.", "temperature": 0.5, "max_output_tokens": 4000, "metadata": {"a": "b"}}
CASES = [
    ({}, Reply("Low.", reasoning="Hm.")),
    (SETTINGS | {"store": False}, Reply("Low", finish="length")),
    ({"tools": [TIDE, {"type": "web_search"}], "tool_choice": ALLOWED}, Reply("So.", calls=[Call("tide", {})])),
    ({"tools": [TIDE], "tool_choice": {"type": "function", "name": "tide"}}, Reply(calls=[Call("tide", {})])),
    ({"text": {"format": FORMAT}, "reasoning": {"effort": "minimal"}, "tools": None}, Reply("{}", usage=None)),
]
translated = pytest.mark.parametrize("protocol", ["chat", "messages", "gemini"])


@pytest.fixture(scope="module")
def check():
    if not SCHEMA.exists():
        pytest.skip("the Open Responses schema is not beside the checkout")
    components = json.loads(SCHEMA.read_text())["components"]
    names = [name for name in components["schemas"] if name.endswith("StreamingEvent")]
    by_type = {components["schemas"][name]["properties"]["type"]["enum"][0]: name for name in names}

    def check(value):
        name = by_type[value["type"]] if "type" in value else "ResponseResource"
        Draft202012Validator({"$ref": f"#/components/schemas/{name}", "components": components}).validate(value)

    return check


def payloads(response):
    *found, done = events(response)
    assert (done.data, [event.name for event in found]) == ("[DONE]", [event.data["type"] for event in found])
    return [event.data for event in found]


@translated
def test_responses_and_events_are_valid(gateway, upstream, check, protocol):
    gateway.route(upstream, protocol=protocol)
    request = gateway.client("responses").request("smart")

    def post(fields):
        return http_client().post(**request | {"json": request["json"] | fields})

    for fields, reply in CASES:
        upstream.script(reply)
        check(post(fields).json())
        for event in payloads(post(fields | {"stream": True})):
            check(event)


def test_keepalives_and_failures_are_valid(gateway, upstream, check, settings):
    settings.KEEPALIVE_SECONDS, gate = 0.02, threading.Event()
    gateway.route(upstream)
    upstream.script(Reply("One two three", wait=gate, fault=Cut(after=2)))
    with gateway.client("responses").open("smart", stream=True, tools=[TIDE]) as response:
        gate.set()
        response.read()
    found = payloads(response)
    for event in found:
        check(event)
    assert found[-1]["type"] == "response.failed"
    assert {event["response"]["tools"][0]["name"] for event in found if "response" in event} == {"tide"}


@translated
def test_a_response_repeats_the_settings_that_the_model_was_given(gateway, upstream, protocol):
    gateway.route(upstream, protocol=protocol)
    fields = SETTINGS | {"tool_choice": ALLOWED, "parallel_tool_calls": False}
    response = gateway.client("responses").post("smart", tools=[TIDE, {"type": "web_search"}], **fields).json()
    assert response.items() >= fields.items()
    assert response["tools"] == [TIDE | {"description": None, "strict": None}]
