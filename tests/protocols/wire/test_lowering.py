"""Putting a neutral conversation in order."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from providers.wire.conversation import (
    Conversation,
    Media,
    Message,
    Reasoning,
    Text,
    Tool,
    ToolCall,
    ToolChoice,
    ToolResult,
)
from providers.wire.errors import InvalidRequest
from providers.wire.lowering import NO_RESULT, lower
from providers.wire.protocol import Destination
from providers.wire.protocols import CHAT, MESSAGES, PROTOCOLS
from providers.wire.quirks import Quirks
from providers.wire.tool_names import CallIds, legal_name

IMAGE = Media("image", "image/png", "iVBORw0KGgo=")


def message(role, *parts):
    return Message(role, tuple(Text(part) if isinstance(part, str) else part for part in parts))


def call(call_id):
    return ToolCall(call_id, "tide", "{}")


def result(call_id, *content):
    return ToolResult(call_id, content or (Text(call_id),), name="tide")


ASK = message("user", "Tide?")


def lowered(*messages, protocol=CHAT, **quirks):
    destination = Destination("here", "m", False, Quirks(**quirks))
    return list(lower(Conversation(messages), protocol, destination)[0].messages), destination.adjusted


def test_results_come_first_in_the_order_of_their_calls():
    pieces = [message("assistant", call("a")), message("assistant", call("b")), message("system", "Note.")]
    messages, notes = lowered(ASK, *pieces, message("user", "And?", result("b")), message("user", result("a")))
    assert messages[1:] == [
        message("assistant", call("a"), call("b")),
        message("user", result("a"), result("b")),
        message("system", "Note."),
        message("user", "And?"),
    ]
    assert not notes


def test_a_missing_result_is_an_error_and_never_a_success():
    messages, notes = lowered(ASK, message("assistant", call("a")), ASK)
    assert messages[2].parts == (ToolResult("a", (Text(NO_RESULT),), is_error=True, name="tide"),)
    assert notes == ["missing tool result replaced by a note"]


def test_a_result_without_a_call_keeps_its_content():
    assert lowered(message("user", result("a", Text("low"), IMAGE)))[0][0].parts[1:] == (Text("low"), IMAGE)


def test_a_repeated_id_is_made_unique_for_the_call_and_its_result():
    turn = [message("assistant", call("a")), message("user", result("a"))]
    _, first, _, second, answer = lowered(ASK, *turn, *turn)[0]
    assert first.parts[0].id == "a" != second.parts[0].id == answer.parts[0].call_id


def test_reasoning_is_kept_for_its_issuer_alone():
    own, foreign = (Reasoning("Hm.", issuer, {"signature": "c2ln"}) for issuer in ("here", "there"))
    history = (ASK, message("assistant", own, foreign, "Low."), ASK)
    assert lowered(*history)[0][1] == message("assistant", own, "Low.")
    assert lowered(*history, drop_reasoning_state=True)[0][1] == message("assistant", "Low.")
    assert lowered(*history, reasoning_content="require")[0][1] == message("assistant", own, Reasoning("Hm."), "Low.")


@pytest.mark.parametrize(
    ("protocol", "quirks", "roles"),
    [
        (CHAT, {}, "system system user system"),
        (MESSAGES, {}, "system system user user"),
        (MESSAGES, {"late_system": "keep"}, "system system user system"),
        (CHAT, {"late_system": "as_user", "leading_system": "as_user"}, "user user user user"),
    ],
)
def test_system_text_never_moves(protocol, quirks, roles):
    history = (message("system", "One."), message("system", "Two."), ASK, message("system", "Three."))
    messages, _ = lowered(*history, protocol=protocol, **quirks)
    assert [each.parts for each in messages] == [each.parts for each in history]
    assert [each.role for each in messages] == roles.split()


def test_an_empty_last_message_does_not_leave_a_prefill():
    assert lowered(ASK, message("assistant", "Low."), message("user", ""))[0][-1].role == "user"


def test_media_can_be_moved_to_after_all_the_results():
    history = (ASK, message("assistant", call("a"), call("b")), message("user", result("a", IMAGE), result("b")))
    parts = lowered(*history, tool_result_media="as_user")[0][2].parts
    assert [type(part) for part in (*parts, *parts[0].content)] == [ToolResult, ToolResult, Media, Text]


def test_a_text_document_becomes_text():
    assert lowered(message("user", Media("document", "text/csv", "YSxi", name="t.csv")))[0][0].parts == (
        Text("t.csv:\na,b"),
    )
    with pytest.raises(InvalidRequest, match="not base64"):
        lowered(message("user", Media("document", "text/csv", "Y")))


def test_a_renamed_tool_has_one_name_everywhere():
    conversation = Conversation(
        (ASK, message("assistant", ToolCall("a", "sea.tide", "{}")), ASK),
        tools=(Tool("sea.tide", None, {}), Tool("sea_tide", None, {})),
        tool_choice=ToolChoice("required", ("sea.tide",)),
    )
    found, renamed = lower(conversation, CHAT, Destination("here", "m", False, Quirks()))
    name = found.tools[0].name
    assert renamed == {name: "sea.tide"}
    assert name == found.tool_choice.forced == found.messages[1].parts[0].name != found.tools[1].name


@given(st.sets(st.text(max_size=200), max_size=4))
def test_any_names_and_ids_become_legal_and_stay_apart(texts):
    def legal_id(text, shape):
        return CallIds(shape).of_call(text)

    for rules in (protocol.tool_rules for protocol in PROTOCOLS.values()):
        id_shapes = [(legal_id, rules.id_shape(quirk)) for quirk in ("auto", "safe", "nine")]
        for legal, shape in [(legal_name, rules.name), *id_shapes]:
            mapped = {legal(text, shape) for text in texts}
            assert len(mapped) == len(texts)
            assert all(map(shape.fullmatch, mapped))
