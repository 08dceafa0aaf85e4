"""Messages requests: read, forwarded, and written from the neutral form."""

import copy

import pytest

from providers.wire.chat import CHAT
from providers.wire.conversation import (
    Conversation,
    Media,
    Message,
    OutputFormat,
    Reasoning,
    Text,
    Thinking,
    Tool,
    ToolCall,
    ToolChoice,
    ToolResult,
)
from providers.wire.envelope import seal
from providers.wire.errors import InvalidRequest, Unsupported
from providers.wire.lowering import lower
from providers.wire.messages import MESSAGES
from providers.wire.protocol import Destination
from providers.wire.quirks import Quirks
from providers.wire.request import Request

ISSUER = "messages:work/claude"
MARK = {"type": "ephemeral"}
SCHEMA = {"type": "object", "properties": {"port": {"type": "string"}}}
TOOL = {"name": "tide", "input_schema": SCHEMA}
BUDGET = {"type": "enabled", "budget_tokens": 2000}
SIGNED = {"type": "thinking", "thinking": "", "signature": "SIG"}
FOREIGN = Reasoning("hm", "gemini:g/flash", {"signature": "G"})
SEALED = {"type": "thinking", "thinking": "hm", "signature": seal([FOREIGN])}
ASK = Message("user", (Text("Tide?"),))
TIDE = Tool("tide", None, SCHEMA)


def text(words, **fields):
    return {"type": "text", "text": words, **fields}


def user(*blocks):
    return {"role": "user", "content": list(blocks) or "Tide?"}


def round_trip(*before, call_id="c1", result="low"):
    call = {"type": "tool_use", "id": call_id, "name": "tide", "input": {}}
    answer = {"type": "tool_result", "tool_use_id": call_id, "content": result}
    return [{"role": "assistant", "content": [*before, call]}, user(answer)]


def request(*messages, **fields):
    return {"model": "claude", "max_tokens": 4000, "messages": list(messages) or [user()], **fields}


def destination(limit=None, **quirks):
    return Destination(ISSUER, "claude", False, Quirks(**quirks), limit)


def render(body, protocol=MESSAGES, **target):
    original, to = copy.deepcopy(body), destination(**target)
    sent, _ = Request.read(MESSAGES, body, False).render(protocol, to)
    assert body == original
    return sent, to.adjusted


def write(*messages, to=None, **fields):
    to = to or destination()
    lowered, _ = lower(Conversation(messages or (ASK,), **fields), MESSAGES, to)
    return MESSAGES.write_request(lowered, to), to.adjusted


@pytest.mark.parametrize(
    ("body", "place"),
    [
        ({"messages": []}, "`messages`"),
        (request({"role": "tool", "content": "x"}), "`messages[0]`"),
        (request({"role": "user", "content": [3]}), "`messages[0].content[0]`"),
        (request(user(), {"role": "assistant", "content": "A"}, {"role": "system", "content": "S"}), "`messages[1]`"),
        (request(max_tokens=-1), "`max_tokens`"),
        (request(tools=[TOOL, TOOL | {"description": "Other."}]), "more than once"),
        (request(tools=[TOOL], tool_choice={"type": "tool", "name": "wind"}), "'wind'"),
        (request(tool_choice={"type": "any"}), "declares none"),
        (request(user({"type": "tool_result"})), "`messages[0].content[0]`"),
    ],
)
def test_bad_request_is_refused_naming_the_place(body, place):
    with pytest.raises(InvalidRequest) as refusal:
        render(body, CHAT)
    assert place in refusal.value.message


def test_counting_tokens_needs_no_limit():
    assert render({"model": "claude", "messages": [user()]}) == ({"model": "claude", "messages": [user()]}, [])


def test_opening_survives_a_new_billing_line_and_moved_cache_marks():
    def turn(nonce, *messages):
        return request(*messages, system=[text(f"x-anthropic-billing-header: cch={nonce};"), text("Be brief.")])

    first, second = turn(1, user(text("Tide?", cache_control=MARK))), turn(2, user(), *round_trip())
    assert MESSAGES.outline(first).opening == MESSAGES.outline(second).opening
    assert MESSAGES.outline(first).opening != MESSAGES.outline(turn(1, user(text("Wind?")))).opening
    assert render(first, CHAT)[0]["messages"] == render(second, CHAT)[0]["messages"][:2]


def test_agent_turn_crosses_with_deferred_tools_and_inner_system_message():
    body = request(
        user(),
        {"role": "system", "content": [text("Reminder")], "output_config": {"effort": "low"}},
        *round_trip(result=[{"type": "tool_reference", "tool_name": "wind"}]),
        tools=[TOOL, TOOL | {"name": "wind", "defer_loading": True}, {"type": "web_search_1", "name": "web_search"}],
        thinking={"type": "adaptive", "display": "omitted"},
        output_config={"effort": "high", "format": {"type": "json_schema", "schema": SCHEMA}},
        context_management={"edits": []},
    )
    sent, adjusted = render(body, CHAT)
    assert [message["role"] for message in sent["messages"]] == ["user", "system", "assistant", "tool"]
    assert "wind" in sent["messages"][-1]["content"]
    assert [tool["function"]["name"] for tool in sent["tools"]] == ["tide", "wind"]
    assert (sent["reasoning_effort"], sent["response_format"]["json_schema"]["schema"]) == ("low", SCHEMA)
    assert adjusted == ["dropped context_management", "dropped tool web_search", "dropped thinking.display"]


def test_attachments_and_sealed_reasoning_are_read():
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
    notes = {"type": "document", "title": "Log", "source": {"type": "text", "data": "Calm."}, "cache_control": MARK}
    read = MESSAGES.read_request(request(user(notes), *round_trip(SEALED, result=[image])), {})
    assert [message.parts for message in read.messages] == [
        (Text("Log:"), Text("Calm.", MARK)),
        (FOREIGN, ToolCall("c1", "tide", "{}")),
        (ToolResult("c1", (Media("image", "image/png", "AAAA"),)),),
    ]


@pytest.mark.parametrize(
    ("body", "named"),
    [
        (request(user({"type": "image", "source": {"type": "file", "file_id": "f"}})), "file id at `messages[0]"),
        (request(user(), *round_trip({"type": "web_fetch_tool_result", "content": {}})), "`messages[1].content[0]`"),
        (request(tools=[{"type": "bash_20250124", "name": "bash"}]), "`tools[0]`"),
        (request(tools=[{"type": "web_search_1", "name": "w"}], tool_choice={"type": "any"}), "`tool_choice`"),
        (request(container="c"), "`container`"),
    ],
)
def test_what_only_anthropic_has_is_forwarded_but_not_translated(body, named):
    assert render(body) == (body, [])
    obstacle = Request.read(MESSAGES, body, False).obstacle(CHAT, Quirks())
    assert isinstance(obstacle, Unsupported)
    assert named in obstacle.message


def test_cache_warming_does_not_become_an_unlimited_request():
    assert render(request(max_tokens=0), CHAT)[0]["max_tokens"] == 1


def test_forwarding_keeps_signatures_and_unknown_fields():
    body = request(user(), *round_trip(SIGNED), *round_trip(call_id="c2"), thinking=BUDGET, novelty={"a": 1})
    assert render(body, tool_ids="safe") == (body, [])


@pytest.mark.parametrize(("block", "quirks"), [(SEALED, {}), (SIGNED, {"drop_reasoning_state": True})])
def test_tool_turn_that_lost_its_thinking_is_sent_with_thinking_off(block, quirks):
    edits = {"edits": [{"type": "clear_thinking_20251015"}]}
    sent, adjusted = render(request(user(), *round_trip(block), thinking=BUDGET, context_management=edits), **quirks)
    assert sent == request(user(), *round_trip(), context_management={"edits": []})
    assert "turned thinking off" in adjusted[-1]


def test_thinking_stays_on_once_that_turn_is_over():
    answer = {"role": "assistant", "content": "Low."}
    sent, _ = render(request(user(), *round_trip(SEALED), answer, user(), thinking=BUDGET))
    assert sent == request(user(), *round_trip(), answer, user(), thinking=BUDGET)


def test_clamping_keeps_the_budget_below_the_limit():
    sent, _ = render(request(thinking=BUDGET), limit=2000)
    assert (sent["max_tokens"], sent["thinking"]["budget_tokens"]) == (2000, 1500)
    assert "thinking" not in render(request(thinking=BUDGET), limit=1024)[0]


def test_foreign_and_repeated_call_ids_are_made_legal():
    sent, _ = render(request(user(), *round_trip(call_id="tide:0") * 2), tool_ids="safe")
    first, its_result, second, other_result = (message["content"][0] for message in sent["messages"][1:])
    assert first["id"] == its_result["tool_use_id"] != second["id"] == other_result["tool_use_id"]
    assert (first["id"] + second["id"]).isalnum()


def test_late_system_message_can_be_forwarded_as_user_text():
    reminder = text("Reminder", cache_control=MARK)
    late = {"role": "system", "content": [reminder], "output_config": {"effort": "low"}}
    assert render(request(user(), late), late_system="as_user")[0] == request(user(), user(reminder))


def test_a_token_limit_is_always_supplied():
    assert write()[0]["max_tokens"] == 32000
    assert write(to=destination(8192))[0]["max_tokens"] == 8192


@pytest.mark.parametrize(
    ("fields", "budget"),
    [
        ({"thinking": Thinking(budget=128)}, 1024),
        ({"thinking": Thinking("high"), "max_tokens": 4000}, 3000),
        ({"thinking": Thinking()}, 8192),
        ({"thinking": Thinking("high"), "max_tokens": 200}, None),
        ({"thinking": Thinking("high"), "tools": (TIDE,), "tool_choice": ToolChoice("required")}, None),
    ],
)
def test_budget_is_legal_or_thinking_is_off(fields, budget):
    sent, _ = write(sampling={"temperature": 1.5}, **fields)
    assert sent.get("thinking", {}).get("budget_tokens") == budget
    assert sent.get("temperature") == (None if budget else 1)


def test_effort_style_asks_for_adaptive_thinking():
    sent, _ = write(thinking=Thinking("minimal"), to=destination(thinking_style="effort"))
    assert (sent["thinking"]["type"], sent["output_config"]) == ("adaptive", {"effort": "low"})


@pytest.mark.parametrize(("issuer", "kept"), [(ISSUER, [SIGNED]), ("messages:other/claude", [])])
def test_signed_thinking_returns_only_to_its_issuer(issuer, kept):
    reply = Message("assistant", (Reasoning("", issuer, {"signature": "SIG"}), Text("\n"), ToolCall("c1", "tide", "")))
    sent, _ = write(ASK, reply, Message("user", (ToolResult("c1", (Text("low"),)),)), thinking=Thinking("low"))
    assert sent["messages"][1:] == round_trip(*kept, result=[text("low")])
    assert ("thinking" in sent) == bool(kept)


@pytest.mark.parametrize("blank", ["", " \n"])
def test_blank_last_message_does_not_make_a_prefill(blank):
    sent, _ = write(ASK, Message("assistant", (Text("Low."),)), Message("user", (Text(blank),)))
    assert sent["messages"][-1] == user(text("(empty)"))


def test_only_the_last_four_cache_marks_are_sent():
    sent, _ = write(Message("user", tuple(Text(str(number), MARK) for number in range(6))))
    assert ["cache_control" in block for block in sent["messages"][0]["content"]] == [False] * 2 + [True] * 4


def test_broken_arguments_in_history_are_kept():
    sent, _ = write(ASK, Message("assistant", (ToolCall("c1", "tide", '{"port": "A'),)), ASK)
    assert sent["messages"][1]["content"][0]["input"] == {"raw_arguments": '{"port": "A'}


def test_top_level_alternatives_become_one_object():
    by_day = {"properties": {"day": {"type": "integer"}}, "required": ["day"]}
    parameters = {"oneOf": [{"$ref": "#/$defs/port"}, by_day], "$defs": {"port": SCHEMA}}
    schema = write(tools=(Tool("tide", None, parameters),))[0]["tools"][0]["input_schema"]
    assert (schema["type"], list(schema["properties"]), schema["required"]) == ("object", ["port", "day"], [])
    assert "oneOf" not in schema
    assert "oneOf" in schema["description"]


def test_output_schema_is_closed_and_its_other_rules_described():
    sent, _ = write(
        output=OutputFormat({"type": "object", "properties": {"minimum": {"type": "integer", "minimum": 1}}})
    )
    assert sent["output_config"]["format"]["schema"] == {
        "type": "object",
        "properties": {"minimum": {"type": "integer", "description": 'Must satisfy: {"minimum":1}'}},
        "additionalProperties": False,
    }


@pytest.mark.parametrize(
    "schema",
    [
        None,
        {"type": "object", "additionalProperties": {"type": "integer"}},
        {"allOf": [SCHEMA, {"type": "object", "properties": {"day": {"type": "integer"}}}]},
        {"$ref": "#/$defs/a", "$defs": {"a": {"$ref": "#/$defs/b"}, "b": {"anyOf": [{"$ref": "#/$defs/a"}]}}},
    ],
)
def test_json_that_has_no_native_form_is_asked_for_in_words(schema):
    sent, adjusted = write(output=OutputFormat(schema))
    assert "output_config" not in sent
    assert "JSON" in sent["system"][-1]["text"]
    assert adjusted == ["asked for JSON in the system prompt"]


@pytest.mark.parametrize(
    ("media", "carried"),
    [
        (Media("image", url="https://example.com/a"), True),
        (Media("document", "application/pdf", "AAAA"), True),
        (Media("image", "image/heic", "AAAA"), False),
        (Media("image", "image/png", url="gs://bucket/a"), False),
        (Media("audio", "audio/wav", "AAAA"), False),
    ],
)
def test_media_that_can_be_sent(media, carried):
    assert MESSAGES.carries(media) is carried
