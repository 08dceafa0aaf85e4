"""Fields, schemas and tools reach each target as it reads them, and every loss is named."""

import pytest

from tests.protocols.helpers import ASK, adjustments, each_client, each_pair, each_protocol, sent, use
from tests.routing.helpers import refusal
from tests.support import odd_replies as odd
from tests.support.clients import TIDE, Tool
from tests.support.gateway import KEY, connection
from tests.support.upstream import Call, Error, Raw, Reply

MARK = {"cache_control": {"type": "ephemeral"}}
PORTS = {"type": "array", "items": {"type": "string"}, "uniqueItems": True}
SCHEMA = {"type": "object", "properties": {"ports": PORTS, "days": {"type": "integer", "exclusiveMinimum": 0}}}


@each_client()
def test_the_token_limit_has_the_targets_name_and_fits_the_model(gateway, upstream, client):
    use(gateway, upstream, provider="openai", models={"m": {"max_output_tokens": 200}})
    reply = gateway.client(client).say("a/m", max_tokens=9000)
    assert (sent(upstream)["max_completion_tokens"], "max_tokens" in sent(upstream)) == (200, False)
    assert any(note.startswith("clamped") for note in adjustments(reply))


def test_each_target_of_a_chain_gets_the_request_afresh(gateway, upstream):
    chain = ("openrouter", "mistral", "groq", "deepseek")
    gateway.configure(
        connections=[connection(name, upstream, provider=name) for name in chain],
        combos=[{"name": "smart", "targets": [f"{name}/{name}" for name in chain], "retries": 0}],
    )
    upstream.enforce("mistral", model="mistral")
    upstream.script(Error(429), Error(429), Error(429), "Hello.")
    marked = {"role": "user", "content": [{"type": "text", "text": "Go on", **MARK}]}
    extras = {"reasoning_content": "greet", "refusal": None, "annotations": []}
    messages = [ASK, {"role": "assistant", "content": "Hello", **extras}, marked]
    assert gateway.client().post("smart", messages=messages, seed=7).status_code == 200
    found = [[word in each.body for word in (b"greet", b"cache_control", b'"seed"')] for each in upstream.requests]
    assert found == [[True, True, True], [False, False, False], [False, False, True], [True, True, True]]


@each_client()
def test_a_tool_schema_arrives_untouched_and_not_strict(gateway, upstream, client):
    protocols = ("chat", "responses", "messages", "gemini")
    gateway.configure(connections=[connection(f"to-{name}", upstream, name) for name in protocols])
    for name in protocols:
        gateway.client(client).say(f"to-{name}/m", tools=[Tool("tide", SCHEMA)])
    chat, responses, messages, gemini = (request.json["tools"][0] for request in upstream.requests)
    [declared] = gemini["functionDeclarations"]
    assert chat["function"]["parameters"] == responses["parameters"] == messages["input_schema"] == SCHEMA
    assert (declared.get("parametersJsonSchema") or declared["parameters_json_schema"]) == SCHEMA
    assert responses["strict"] is False


@each_protocol("responses")
def test_free_form_and_namespaced_tools_come_back_in_their_own_form(gateway, upstream, protocol):
    use(gateway, upstream, protocol)
    upstream.script(Reply(calls=[Call("edit", {"input": "line one"}), Call("sea__tide", {"port": "A"})]))
    declared = {"type": "function", **vars(TIDE)}
    tools = [{"type": "custom", "name": "edit"}, {"type": "namespace", "name": "sea", "tools": [declared]}]
    with gateway.client("responses").sdk.responses.stream(model="a/m", input="Go", tools=tools) as stream:
        edit, tide = [item for item in stream.get_final_response().output if item.type != "reasoning"]
    assert (edit.type, edit.name, edit.input) == ("custom_tool_call", "edit", "line one")
    assert (tide.type, tide.namespace, tide.name) == ("function_call", "sea", "tide")


@each_protocol("gemini")
def test_a_name_that_the_target_forbids_is_given_back(gateway, upstream, protocol):
    def call_it(request):
        tool = request.json["tools"][0]
        return Reply(calls=[Call(tool.get("function", tool)["name"])])

    use(gateway, upstream, protocol)
    upstream.script(call_it)
    chat = gateway.client("gemini").conversation("a/m", tools=[Tool("sea.tide:now")])
    assert chat.say("Go").calls == chat.answer_tools("low", stream=True).calls == [Call("sea.tide:now")]


def test_deferred_tools_become_plain_ones(gateway, upstream):
    use(gateway, upstream)
    found = {"type": "tool_result", "tool_use_id": "c1", "content": [{"type": "tool_reference", "tool_name": "tide"}]}
    search = {"type": "tool_use", "id": "c1", "name": "search", "input": {}}
    gateway.client("messages").post(
        "a/m",
        messages=[ASK, {"role": "assistant", "content": [search]}, {"role": "user", "content": [found]}],
        tools=[{"name": "tide", "input_schema": SCHEMA, "defer_loading": True}],
    )
    assert sent(upstream)["tools"] == [{"type": "function", "function": {"name": "tide", "parameters": SCHEMA}}]
    assert "tide" in sent(upstream)["messages"][-1]["content"]


def test_at_most_four_cache_marks_go_out_and_none_is_added(gateway, upstream):
    use(gateway, upstream, "messages")
    gateway.client().post("a/m")
    assert b"cache_control" not in upstream.requests[-1].body
    parts = [{"type": "text", "text": str(number), **MARK} for number in range(6)]
    gateway.client().post("a/m", messages=[{"role": "user", "content": parts}])
    assert ["cache_control" in block for block in sent(upstream)["messages"][0]["content"]] == [False] * 2 + [True] * 4


def test_a_wrapped_answer_does_not_pass_for_structured_output(gateway, upstream, sdk):
    use(gateway, upstream, "messages")
    upstream.script('{"parameters": {"port": "A"}}')
    assert refusal(sdk, "a/m", schema=TIDE.parameters).category == "structured_output_invalid"
    assert "tools" not in sent(upstream)


def test_geminis_numbered_choices_can_be_satisfied(gateway, upstream):
    use(gateway, upstream)
    upstream.script("101", "7")
    schema = {"type": "INTEGER", "format": "enum", "enum": ["101", "201"]}
    statuses = [gateway.client("gemini").post("a/m", generationConfig={"responseSchema": schema}) for _ in range(2)]
    assert [reply.status_code for reply in statuses] == [200, 422]
    assert sent(upstream)["response_format"]["json_schema"]["schema"] == {"type": "integer", "enum": [101, 201]}


@pytest.mark.parametrize("stream", [False, True])
def test_commentary_is_no_part_of_a_structured_answer(gateway, upstream, sdk, stream):
    def said(phase, text):
        content = [{"type": "output_text", "text": text, "annotations": []}]
        return {"type": "message", "id": f"msg_{phase}", "role": "assistant", "phase": phase, "content": content}

    use(gateway, upstream, "responses")
    output = [said("commentary", "Let me see."), said("final_answer", '{"port": "A"}')]
    upstream.script(Raw({"id": "resp_1", "status": "completed", "output": output}))
    result = sdk.say("a/m", schema=TIDE.parameters, stream=stream)
    assert result.text == ('Let me see.{"port": "A"}' if sdk.protocol == "responses" else '{"port": "A"}')
    assert sdk.say("a/m", stream=stream).text == 'Let me see.{"port": "A"}'


def test_what_a_target_lacks_is_named_in_the_header_and_the_log(gateway, upstream):
    use(gateway, upstream, "responses")
    reply = gateway.client("messages").post(
        "a/m",
        stream=True,
        top_k=3,
        stop_sequences=["END"],
        inference_geo="us",
        system=[{"type": "text", "text": "Be brief.", **MARK}],
        tools=[{"type": "web_search_20250305", "name": "web_search"}],
    )
    lost = ("top_k", "stop sequences", "inference_geo", "cache_control", "tool web_search")
    assert adjustments(reply) == set(gateway.log()[0].attempts[0]["adjusted"]) == {f"dropped {name}" for name in lost}


@each_pair
def test_a_plain_request_is_not_adjusted(gateway, upstream, client, protocol):
    use(gateway, upstream, protocol)
    assert not adjustments(gateway.client(client).post("a/m"))


CITED_PART = {"type": "output_text", "text": "Low.", "annotations": [{"a": 1}]}
CITED = {
    "chat": odd.completion(content="Low.", annotations=[{"a": 1}]),
    "responses": odd.RESPONSE | {"status": "completed", "output": [odd.MESSAGE | {"content": [CITED_PART]}]},
    "messages": odd.MESSAGE_START["message"]
    | {"content": [{"type": "text", "text": "Low.", "citations": [{"a": 1}]}], "stop_reason": "end_turn"},
    "gemini": odd.candidate({"text": "Low."}, groundingMetadata={"a": 1}, finishReason="STOP"),
}


@each_protocol()
def test_citations_are_relayed_on_their_own_protocol_and_named_as_lost_on_another(gateway, upstream, protocol):
    use(gateway, upstream, protocol)
    upstream.script(Raw(CITED[protocol]))
    own, other = (gateway.client(name).post("a/m") for name in (protocol, "gemini" if protocol == "chat" else "chat"))
    assert (own.json(), adjustments(own)) == (CITED[protocol], set())
    [note] = adjustments(other)
    assert note.split()[::2] == ["dropped", "from", "reply"]


@each_protocol()
def test_a_field_invented_next_month_is_forwarded_on_its_own_protocol(gateway, upstream, protocol):
    use(gateway, upstream, protocol)
    upstream.enforce(None)
    gateway.client(protocol).post("a/m", novelty={"a": [1, None]})
    assert sent(upstream)["novelty"] == {"a": [1, None]}


@each_pair
def test_only_protocol_headers_go_upstream_and_only_on_their_protocol(gateway, upstream, client, protocol):
    use(gateway, upstream, protocol)
    given = {"anthropic-beta": "b1", "openai-beta": "b2", "x-title": "app", "cookie": "a=1", "user-agent": "agent"}
    gateway.client(client).post("a/m", headers=given)
    headers = upstream.requests[0].headers
    own = {"chat": {"openai-beta"}, "responses": {"openai-beta"}, "messages": {"anthropic-beta"}, "gemini": set()}
    assert {name for name in given if headers.get(name) == given[name]} == (
        own[client] if client == protocol else set()
    )
    assert (headers["user-agent"], KEY in str(headers)) == ("Turnout", False)


def test_a_catalog_entry_may_ask_for_more_headers(gateway, upstream):
    use(gateway, upstream, provider="openrouter")
    gateway.client().post("a/m", headers={"x-title": "app"})
    assert upstream.requests[0].headers["x-title"] == "app"


def test_a_clients_beta_flags_add_to_the_operators(gateway, upstream):
    use(gateway, upstream, "messages", headers={"anthropic-beta": "own"})
    gateway.client("messages").post("a/m", headers={"anthropic-beta": "given", "anthropic-version": "2026-10-21"})
    assert upstream.requests[0].headers.items() >= {
        ("anthropic-beta", "given,own"),
        ("anthropic-version", "2026-10-21"),
    }
