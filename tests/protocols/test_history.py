"""A history reaches each target in a shape that it takes, and stays the same from turn to turn."""

import re

import pytest

from tests.protocols.helpers import ASK, adjustments, each_client, each_protocol, roles, sent, tool_turn, use
from tests.support.clients import PNG, TIDE
from tests.support.gateway import connection
from tests.support.upstream import Call, Reply

CALL = {"type": "function_call", "call_id": "c1", "name": "tide", "arguments": "{}"}
OUTPUT = {"type": "function_call_output", "call_id": "c1", "output": "low"}
MARK = {"cache_control": {"type": "ephemeral"}}


def said(role, content):
    return {"role": role, "content": content}


def test_instructions_and_developer_text_become_one_leading_system_message(gateway, upstream):
    upstream.enforce("qwen3.5")
    use(gateway, upstream, provider="llamacpp")
    items = [said("developer", "Use metres."), ASK, said("assistant", "Low."), said("developer", "Reminder."), ASK]
    gateway.client("responses").post("a/m", instructions="Be brief.", input=items)
    assert sent(upstream)["messages"] == [
        said("system", "Be brief.\nUse metres."),
        ASK,
        said("assistant", "Low."),
        said("user", "Reminder.\nTide at A?"),
    ]


@pytest.mark.parametrize(("provider", "count"), [("llamacpp", 1), ("custom", 1), ("openrouter", 1), ("openai", 2)])
def test_user_messages_are_merged_only_for_targets_that_need_it(gateway, upstream, provider, count):
    use(gateway, upstream, provider=provider)
    picture = {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}
    gateway.client().post("a/m", messages=[said("user", "Port A."), said("user", [picture])])
    assert roles(upstream) == ["user"] * count
    assert sent(upstream)["messages"][-1]["content"][-1] == picture


@each_client()
def test_mistral_gets_its_own_ids_and_no_user_message_straight_after_a_result(gateway, upstream, client):
    upstream.enforce("mistral")
    use(gateway, upstream, provider="mistral")
    upstream.script(Reply(calls=[Call("tide", id="call_first_01"), Call("tide", id="call_first_02")]), "Low.")
    chat = gateway.client(client).conversation("a/m", tools=[TIDE])
    chat.say("Tides?")
    chat.answer_tools("low", image=PNG)
    assert roles(upstream) == ["user", "assistant", "tool", "tool", "assistant", "user"]
    chat.say("Sure?")
    first, second = (re.findall(rb'id":"(\w+)"', request.body) for request in upstream.requests[1:])
    assert (first, len(set(first))) == (second, 2)


@each_client()
def test_an_id_that_is_legal_comes_back_as_it_was(gateway, upstream, client):
    use(gateway, upstream, provider="moonshot")
    upstream.script(Reply(calls=[Call("tide", id="functions.tide:0")]), "Low.")
    chat = gateway.client(client).conversation("a/m", tools=[TIDE])
    chat.say("Tide?")
    chat.answer_tools("low")
    assert sent(upstream)["messages"][-1]["tool_call_id"] == "functions.tide:0"


@each_protocol("responses")
@pytest.mark.parametrize(
    ("items", "order"),
    [
        ([CALL, said("user", "Never mind.")], ["No result was supplied", "Never mind."]),
        ([CALL, said("developer", "Reminder."), OUTPUT], ['"low"', "Reminder."]),
        ([OUTPUT], ["Result of tool call c1", "low"]),
        ([CALL, OUTPUT, CALL, OUTPUT | {"output": "high"}], ['"low"', '"high"']),
        ([said("assistant", ""), said("user", " "), CALL, OUTPUT | {"output": ""}], ["Tide at A?", "tide"]),
    ],
    ids=["interrupted", "parted", "orphan", "repeated id", "blank"],
)
def test_an_untidy_history_is_put_in_order(gateway, upstream, protocol, items, order):
    use(gateway, upstream, protocol)
    assert gateway.client("responses").post("a/m", input=[ASK, *items]).status_code == 200
    body = upstream.requests[0].body.decode()
    assert body.index(order[0]) < body.rindex(order[1])


@each_protocol("messages")
def test_a_failed_tool_is_not_taken_for_a_success(gateway, upstream, protocol):
    use(gateway, upstream, protocol)
    call = {"type": "tool_use", "id": "c1", "name": "tide", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "c1", "content": "timed out", "is_error": True}
    gateway.client("messages").post("a/m", messages=[ASK, said("assistant", [call]), said("user", [result])])
    assert re.search(rb'(Error: |"error":")timed out', upstream.requests[0].body)


def test_a_target_without_vision_is_skipped(gateway, upstream, sdk):
    models = {"blind": {"quirks": {"unsupported_content": ["image"]}}}
    gateway.configure(
        connections=[connection("a", upstream, models=models)],
        combos=[{"name": "smart", "targets": ["a/blind", "a/seeing"]}],
    )
    upstream.script(Reply(calls=[Call("tide")]), "A red dot.")
    chat = sdk.conversation("smart", tools=[TIDE])
    assert [chat.say("Chart?").model, chat.answer_tools("Here.", image=PNG).model] == ["blind", "seeing"]


@each_protocol("chat")
def test_audio_and_documents_go_where_they_can_be_carried(gateway, upstream, protocol):
    def post(part):
        return gateway.client().post("a/m", messages=[said("user", [part])])

    use(gateway, upstream, protocol)
    post({"type": "file", "file": {"filename": "a.pdf", "file_data": "data:application/pdf;base64,JVBERi0xLjQ="}})
    post({"type": "file", "file": {"filename": "a.txt", "file_data": "data:text/plain;base64,TG93IHRpZGU="}})
    assert b"JVBERi0xLjQ=" in upstream.requests[0].body
    assert b"Low tide" in upstream.requests[1].body
    reply = post({"type": "input_audio", "input_audio": {"data": "UklGRg==", "format": "wav"}})
    assert (reply.status_code, "cannot carry audio" in reply.text) == (
        (200, False) if protocol == "gemini" else (400, True)
    )


@pytest.mark.parametrize(("provider", "role"), [("openrouter", "system"), ("ollama", "user")])
def test_a_late_system_message_stays_in_its_place(gateway, upstream, provider, role):
    use(gateway, upstream, provider=provider, quirks={"cache_breakpoints": "send", "merge_messages": False})
    reminder = [{"type": "text", "text": "Reminder 1", **MARK}]
    messages = [ASK, said("assistant", "Low."), said("user", "Wind?"), said("system", reminder)]
    gateway.client("messages").post("a/m", system="Be brief.", messages=messages)
    assert sent(upstream)["messages"] == [said("system", "Be brief."), *messages[:3], said(role, reminder)]


@pytest.mark.parametrize("protocol", ["messages", "gemini"])
def test_a_late_system_message_is_user_text_where_there_is_no_such_role(gateway, upstream, protocol):
    use(gateway, upstream, protocol)
    reply = gateway.client().post("a/m", messages=[ASK, *tool_turn("c1"), said("system", "Reminder 1")])
    assert "late system message sent as user text" in adjustments(reply)
    assert not sent(upstream).keys() & {"system", "systemInstruction"}
    assert b"Reminder 1" in upstream.requests[0].body


def test_claude_codes_billing_line_does_not_change_the_prompt(gateway, upstream):
    use(gateway, upstream)
    for number in range(2):
        system = [{"type": "text", "text": text} for text in (f"x-anthropic-billing-header: {number}", "Be brief.")]
        gateway.client("messages").post("a/m", system=system)
    assert upstream.requests[0].body == upstream.requests[1].body
