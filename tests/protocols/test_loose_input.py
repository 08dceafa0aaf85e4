"""Requests and replies as real programs write them, which is not always as the protocols' documents do."""

import pytest

from tests.protocols.helpers import (
    ASK,
    adjustments,
    chat_call,
    chat_stream,
    each_protocol,
    sent,
    sse,
    tool_turn,
    use,
)
from tests.support.upstream import Raw

MARK = {"cache_control": {"type": "ephemeral"}}
PICTURE = "https://example.com/tide.png"
LIMITS = {"chat": "max_tokens", "messages": "max_tokens", "responses": "max_output_tokens"}


def calls_of(reply):
    return [(block["name"], block["input"]) for block in reply.json()["content"]]


@each_protocol()
@pytest.mark.parametrize("client", LIMITS)
def test_a_whole_number_may_be_written_as_a_float(gateway, upstream, client, protocol):
    use(gateway, upstream, protocol)
    assert gateway.client(client).post("a/m", **{LIMITS[client]: 300.0}).status_code == 200
    assert b'okens":300' in upstream.requests[-1].body
    assert b"300.0" not in upstream.requests[-1].body


@each_protocol("chat")
def test_a_token_limit_of_minus_one_means_none(gateway, upstream, protocol):
    use(gateway, upstream, protocol)
    gateway.client().post("a/m")
    unlimited = sent(upstream)
    assert gateway.client().post("a/m", max_tokens=-1).status_code == 200
    assert sent(upstream) == unlimited


def test_an_empty_stop_sequence_is_none(gateway, upstream):
    use(gateway, upstream, "gemini")
    assert gateway.client().post("a/m", stop="").status_code == 200
    assert "generationConfig" not in sent(upstream)


def test_unused_fields_of_parts_and_calls_may_be_null(gateway, upstream):
    use(gateway, upstream, "messages")
    picture = {"role": "user", "content": [{"type": "image_url", "text": None, "image_url": {"url": PICTURE}}]}
    call, result = tool_turn("c1")
    call["tool_calls"][0]["type"] = None
    assert gateway.client().post("a/m", messages=[picture, call, result]).status_code == 200
    picture["content"] = [{"type": "input_image", "text": None, "image_url": PICTURE}]
    assert gateway.client("responses").post("a/m", input=[picture]).status_code == 200
    assert [PICTURE.encode() in request.body for request in upstream.requests] == [True, True]


def test_protobuf_enums_may_be_numbers(gateway, upstream):
    use(gateway, upstream)
    declared = {"name": "tide", "parameters": {"type": 6, "properties": {"port": {"type": 1}}}}
    fields = {"tools": [{"functionDeclarations": [declared]}], "toolConfig": {"functionCallingConfig": {"mode": 2}}}
    assert gateway.client("gemini").post("a/m", **fields).status_code == 200
    schema = {"type": "object", "properties": {"port": {"type": "string"}}}
    assert (sent(upstream)["tools"][0]["function"]["parameters"], sent(upstream)["tool_choice"]) == (schema, "required")


@pytest.mark.parametrize(
    "turn",
    [
        {"content": None, "tool_calls": [chat_call("c1")], **MARK},
        {"content": "", "tool_calls": [chat_call("c1")], **MARK},
        {"content": None, "tool_calls": [chat_call("c1") | MARK]},
    ],
)
def test_a_cache_mark_on_a_turn_of_calls_crosses(gateway, upstream, turn):
    use(gateway, upstream, "messages")
    gateway.client().post("a/m", messages=[ASK, {"role": "assistant", **turn}, tool_turn("c1")[1]])
    assert sent(upstream)["messages"][1]["content"][-1]["cache_control"] == MARK["cache_control"]


@pytest.mark.parametrize("fields", [{"tools": [{"type": "function", "function": {"name": "tide"}, **MARK}]}, MARK])
def test_cache_marks_outside_the_messages_are_dropped_by_name(gateway, upstream, fields):
    use(gateway, upstream, provider="groq")
    assert adjustments(gateway.client().post("a/m", **fields)) == {"dropped cache_control"}
    assert b"cache_control" not in upstream.requests[-1].body


def test_moving_a_cache_mark_leaves_the_earlier_blocks_as_they_were(gateway, upstream):
    use(gateway, upstream, provider="openrouter")
    first, second = {"type": "text", "text": "Port A."}, {"type": "text", "text": "Tide?"}
    gateway.client("messages").post("a/m", messages=[{"role": "user", "content": [first, second | MARK]}])
    assert sent(upstream)["messages"][0]["content"] == [first, second | MARK]
    later = [{"role": "assistant", "content": "Low."}, {"role": "user", "content": [second | MARK]}]
    gateway.client("messages").post("a/m", messages=[{"role": "user", "content": [first, second]}, *later])
    assert sent(upstream)["messages"][0]["content"] == [first, second]


@each_protocol("chat")
@pytest.mark.parametrize("opening", [[], [ASK, {"role": "assistant", "content": "Low."}]])
def test_an_empty_user_message_is_sent_the_same_way_in_later_turns(gateway, upstream, protocol, opening):
    use(gateway, upstream, protocol)
    field = {"responses": "input", "messages": "messages", "gemini": "contents"}[protocol]
    history = [*opening, {"role": "user", "content": ""}]
    reply = gateway.client().post("a/m", messages=history)
    before = sent(upstream)[field]
    gateway.client().post("a/m", messages=[*history, {"role": "assistant", "content": "Yes?"}, ASK])
    assert sent(upstream)[field][: len(before)] == before
    assert "blank user message replaced by a note" in adjustments(reply)


def test_a_changed_effort_is_named(gateway, upstream):
    use(gateway, upstream, "gemini", quirks={"thinking_style": "effort"})
    reply = gateway.client("messages").post("a/m", output_config={"effort": "max", "task_budget": {"total": 9}})
    assert adjustments(reply) == {"sent reasoning effort max as xhigh", "dropped output_config.task_budget"}


def test_a_great_many_dropped_fields_still_fit_the_header(gateway, upstream):
    use(gateway, upstream, "messages")
    reply = gateway.client().post("a/m", **{f"field_{number}": 1 for number in range(20_000)})
    assert reply.status_code == 200
    assert {"dropped field_0", "dropped 19960 more fields"} <= adjustments(reply)


def test_calls_that_share_an_index_are_told_apart_by_their_ids(gateway, upstream):
    use(gateway, upstream)
    pieces = [("c1", "tide", '{"port":'), ("c2", "wind", '{"port":'), ("c1", None, '"A"}'), ("c2", None, '"B"}')]
    deltas = ({"tool_calls": [chat_call(call_id, text, name) | {"index": 0}]} for call_id, name, text in pieces)
    upstream.script(chat_stream(*deltas))
    assert calls_of(gateway.client("messages").post("a/m")) == [("tide", {"port": "A"}), ("wind", {"port": "B"})]


def test_calls_with_neither_index_nor_id_are_told_apart_by_their_names(gateway, upstream):
    use(gateway, upstream)
    pieces = [("tide", ""), (None, '{"port":"A"}'), ("wind", ""), (None, '{"port":"B"}')]
    upstream.script(chat_stream(*({"tool_calls": [chat_call(None, text, name)]} for name, text in pieces)))
    assert calls_of(gateway.client("messages").post("a/m")) == [("tide", {"port": "A"}), ("wind", {"port": "B"})]


@pytest.mark.parametrize("pieces", [("ti", "de"), ("ti", "tide"), ("tide", "tide")])
def test_a_calls_name_may_come_in_pieces(gateway, upstream, pieces):
    use(gateway, upstream, "chat")
    functions = [*({"name": piece} for piece in pieces), {"arguments": '{"port":"A"}'}]
    upstream.script(chat_stream(*({"tool_calls": [{"index": 0, "function": function}]} for function in functions)))
    assert calls_of(gateway.client("messages").post("a/m")) == [("tide", {"port": "A"})]


def test_a_null_input_does_not_replace_a_calls_arguments(gateway, upstream):
    use(gateway, upstream, "responses")
    call = {"type": "function_call", "call_id": "c1", "name": "tide", "arguments": '{"port":"A"}', "input": None}
    upstream.script(sse({"type": "response.completed", "response": {"status": "completed", "output": [call]}}))
    assert calls_of(gateway.client("messages").post("a/m")) == [("tide", {"port": "A"})]


@pytest.mark.parametrize("field", ["cached_tokens", "prompt_cache_hit_tokens"])
def test_cache_reads_beside_the_totals_are_counted(gateway, upstream, field):
    use(gateway, upstream)
    usage = {"prompt_tokens": 40, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": None}, field: 30}
    upstream.script(Raw({"choices": [{"message": {"content": "Low."}, "finish_reason": "stop"}], "usage": usage}))
    counted = gateway.client("messages").post("a/m").json()["usage"]
    assert (counted["input_tokens"], counted["cache_read_input_tokens"]) == (10, 30)


def test_a_thousand_open_calls_may_end_in_any_order(gateway, upstream):
    use(gateway, upstream, "responses")
    call = {"type": "function_call", "name": "tide"}
    calls = [call | {"call_id": f"c{number}", "arguments": f'{{"day":{number}}}'} for number in range(1000)]
    added = [{"type": "response.output_item.added", "item": call | {"arguments": ""}} for call in calls]
    done = [{"type": "response.output_item.done", "item": call} for call in reversed(calls)]
    upstream.script(sse(*added, *done, {"type": "response.completed", "response": {"status": "completed"}}))
    assert calls_of(gateway.client("messages").post("a/m")) == [("tide", {"day": number}) for number in range(1000)]


@pytest.mark.parametrize(
    "fields",
    [
        {"reasoning": "greet"},
        {"reasoning_details": [{"text": "greet"}]},
        {"content": [{"type": "thinking", "thinking": "greet"}, {"type": "text", "text": "Low."}]},
    ],
)
def test_reasoning_under_another_name_is_dropped_by_name(gateway, upstream, fields):
    use(gateway, upstream, "messages")
    reply = gateway.client().post("a/m", messages=[ASK, {"role": "assistant", "content": "Low.", **fields}, ASK])
    assert adjustments(reply) == {"dropped reasoning that this target did not issue"}


def test_a_thinking_budget_may_be_written_as_a_float(gateway, upstream):
    use(gateway, upstream, "gemini")
    gateway.client("messages").post("a/m", max_tokens=4000, thinking={"type": "enabled", "budget_tokens": 3200.0})
    assert b'"thinkingBudget":3200}' in upstream.requests[-1].body


def test_a_provider_run_tools_work_is_named_as_lost_in_translation(gateway, upstream):
    use(gateway, upstream, "chat")
    upstream.script(chat_stream({"executed_tools": [{"type": "search"}]}, {"content": "Low."}))
    assert adjustments(gateway.client("messages").post("a/m")) == {"dropped executed_tools from the reply"}
