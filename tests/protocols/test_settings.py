"""A valid request stays valid, and as rich as the target allows, in every other protocol."""

import pytest

from tests.protocols.helpers import ASK, adjustments, each_client, each_protocol, post, sent, use
from tests.support.upstream import Raw

openai_protocols = each_protocol("messages", "gemini")
PORT = {"port": {"type": "string"}}
CLOSED = {"type": "object", "properties": PORT, "required": ["port"], "additionalProperties": False}
BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}
MARK = {"type": "ephemeral"}


def first_function(upstream):
    tool = sent(upstream)["tools"][0]
    return tool.get("function", tool)


@openai_protocols
@pytest.mark.parametrize(("text", "mentions"), [("Tide at A?", 1), ("Tide at A, as Json?", 0)])
def test_json_mode_is_asked_for_in_words_too(gateway, upstream, protocol, text, mentions):
    use(gateway, upstream, protocol)
    upstream.script("{}")
    config = {"responseMimeType": "application/json"}
    reply = post(gateway, "gemini", contents=[{"parts": [{"text": text}]}], generationConfig=config)
    assert str(sent(upstream).get("messages") or sent(upstream)["input"]).count("JSON") == mentions
    assert len(adjustments(reply)) == mentions


@openai_protocols
@pytest.mark.parametrize(
    ("schema", "strict"),
    [
        (CLOSED, True),
        (CLOSED | {"required": []}, False),
        (CLOSED | {"properties": {"port": {"type": "array", "items": CLOSED | {"required": []}}}}, False),
        (CLOSED | {"properties": {"port": {"type": "string", "format": "uri"}}}, False),
        (CLOSED | {"properties": {"port": {"allOf": [{"type": "string"}]}}}, False),
    ],
)
def test_a_tool_is_strict_only_if_openai_allows_it(gateway, upstream, protocol, schema, strict):
    use(gateway, upstream, protocol)
    reply = post(gateway, "messages", tools=[{"name": "tide", "input_schema": schema, "strict": True}])
    assert (first_function(upstream)["strict"], first_function(upstream)["parameters"]) == (strict, schema)
    assert ("dropped tools[].strict" in adjustments(reply)) != strict


@openai_protocols
def test_a_schema_gets_what_openai_insists_on(gateway, upstream, protocol):
    use(gateway, upstream, protocol)
    bare = {"type": "object", "properties": {"items": {"anyOf": [{"type": "array"}]}}}
    filled = {"type": "object", "properties": {"items": {"anyOf": [{"type": "array", "items": {}}]}}}
    for given, expected in [(bare, filled), ({"type": "object"}, {"type": "object", "properties": {}})]:
        assert adjustments(post(gateway, "messages", tools=[{"name": "tide", "input_schema": given}]))
        assert first_function(upstream)["parameters"] == expected


def test_a_cache_breakpoint_crosses_or_is_named(gateway, upstream):
    def marked(protocol):
        use(gateway, upstream, protocol)
        part = {"type": "text", "text": "Be brief.", **BREAKPOINT}
        return adjustments(post(gateway, "chat", messages=[{"role": "system", "content": [part]}, ASK]))

    assert (marked("messages"), sent(upstream)["system"][0]["cache_control"]) == (set(), MARK)
    assert not marked("responses")
    assert sent(upstream)["input"][0]["content"] == [{"type": "input_text", "text": "Be brief.", **BREAKPOINT}]
    assert marked("gemini") == {"dropped prompt_cache_breakpoint"}


def test_a_top_level_cache_mark_is_one_of_anthropics_four(gateway, upstream):
    use(gateway, upstream, "messages")
    parts = [{"type": "text", "text": "Hi", "cache_control": MARK}] * 4
    post(gateway, "chat", messages=[{"role": "user", "content": parts}], cache_control=MARK | {"ttl": "1h"})
    assert (sent(upstream)["cache_control"], upstream.requests[-1].body.count(b"cache_control")) == (MARK, 4)


def test_commentary_returns_as_commentary_through_a_chat_client(gateway, upstream):
    use(gateway, upstream, "responses")
    said = {"type": "message", "id": "msg_1", "role": "assistant", "phase": "commentary"}
    call = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "tide", "arguments": "{}"}
    output = [said | {"content": [{"type": "output_text", "text": "Looking."}]}, call]
    upstream.script(Raw({"id": "resp_1", "object": "response", "status": "completed", "output": output}), "Low.")
    tools = [{"type": "function", "function": {"name": "tide"}}]
    turn = post(gateway, "chat", tools=tools).json()["choices"][0]["message"]
    post(gateway, "chat", tools=tools, messages=[ASK, turn, {"role": "tool", "tool_call_id": "call_1", "content": "1"}])
    assert [item.get("phase") for item in sent(upstream)["input"]] == [None, "commentary", None, None]


@each_protocol()
@each_client("gemini")
def test_the_end_user_is_carried_where_there_is_a_field_for_one(gateway, upstream, client, protocol):
    use(gateway, upstream, protocol)
    reply = post(gateway, client, **({"metadata": {"user_id": "u-1"}} if client == "messages" else {"user": "u-1"}))
    carried = sent(upstream).get("user") or sent(upstream).get("metadata", {}).get("user_id")
    assert (carried, adjustments(reply)) == ((None, {"dropped user"}) if protocol == "gemini" else ("u-1", set()))


def test_a_chat_clients_thinking_budget_and_long_seed_reach_gemini(gateway, upstream):
    use(gateway, upstream, "gemini")
    post(gateway, "chat", thinking={"type": "enabled", "budget_tokens": 3000}, seed=2**40 + 5)
    generation = sent(upstream)["generationConfig"]
    assert (generation["thinkingConfig"]["thinkingBudget"], generation["seed"]) == (3000, 5)


def test_a_user_id_that_the_target_would_refuse_is_hashed(gateway, upstream):
    use(gateway, upstream, "responses")
    reply = post(gateway, "messages", metadata={"user_id": "u" * 150})
    assert (len(sent(upstream)["user"]), adjustments(reply)) == (64, {"sent the user id as its hash"})
    use(gateway, upstream, "messages")
    post(gateway, "chat", user="ann@example.com")
    assert sent(upstream)["metadata"]["user_id"].isalnum()


@each_protocol("messages")
def test_omitted_thinking_is_not_asked_for_or_the_setting_is_named(gateway, upstream, protocol):
    use(gateway, upstream, protocol)
    reply = post(gateway, "messages", thinking={"type": "adaptive", "display": "omitted"})
    assert not any(word in upstream.requests[-1].body for word in (b'"summary"', b"includeThoughts"))
    assert ("dropped thinking.display" in adjustments(reply)) == (protocol == "chat")


@pytest.mark.parametrize(
    ("protocol", "effort", "expected"),
    [("chat", "max", b'"max"'), ("responses", "max", b'"max"'), ("gemini", "xhigh", b'"XHIGH"')],
)
def test_an_effort_that_the_protocol_has_is_not_lowered(gateway, upstream, protocol, effort, expected):
    use(gateway, upstream, protocol, quirks={"thinking_style": "effort"})
    assert not adjustments(post(gateway, "messages", output_config={"effort": effort}))
    assert expected in upstream.requests[-1].body


@pytest.mark.parametrize("style", ["auto", "effort"])
@pytest.mark.parametrize("limit", [{"max_tokens": 500}, {"tool_choice": "required"}])
def test_claude_gets_the_effort_where_it_can_have_no_budget(gateway, upstream, style, limit):
    use(gateway, upstream, "messages", quirks={"thinking_style": style})
    tools = [{"type": "function", "function": {"name": "tide"}}]
    reply = post(gateway, "chat", reasoning_effort="low", tools=tools, **limit)
    assert sent(upstream)["output_config"] == {"effort": "low"}
    assert not any("thinking off" in note for note in adjustments(reply))
