import re

import pytest
from openai.types.responses.response_input_item import ResponseInputItem
from pydantic import TypeAdapter

from providers.wire import envelope
from providers.wire.chat import CHAT
from providers.wire.conversation import Reasoning
from providers.wire.errors import InvalidRequest, Unsupported
from providers.wire.responses import RESPONSES
from tests.protocols.wire.responses_helpers import ASK, TIDE, chat_call, folded, from_chat, render

CALL = {"type": "function_call", "call_id": "c1", "name": "tide", "arguments": "{}"}
RESULT = {"type": "function_call_output", "call_id": "c1", "output": "low"}
CHAT_CALL = {"role": "assistant", "tool_calls": [{"id": "c1", "function": {"name": "tide", "arguments": "{}"}}]}
CHAT_RESULT = {"role": "tool", "tool_call_id": "c1", "content": "low"}
PNG = "data:image/png;base64,AAAA"


def forwarded(body, **options):
    return render(body, RESPONSES, RESPONSES, **options)[:2]


def written(*messages, options=None, **fields):
    sent, adjusted, _ = render({"messages": list(messages), **fields}, CHAT, RESPONSES, **options or {})
    TypeAdapter(list[ResponseInputItem]).validate_python(sent["input"])
    return sent, adjusted


@pytest.mark.parametrize(
    ("body", "place"),
    [
        ({}, "`input`"),
        ({"input": ""}, "`input`"),
        ({"input": [{"role": "robot", "content": "Hi"}]}, "`input[0]`"),
        ({"input": [{"role": "user", "content": 5}]}, "`input[0].content`"),
        ({"input": [ASK, {"role": "assistant", "content": "It"}, {"role": "system", "content": "."}]}, "`input[1]`"),
        ({"input": [ASK, CALL]}, "`input[1]`"),
        ({"input": "Hi", "tools": [TIDE, TIDE | {"description": "Other."}]}, "'tide' more than once"),
        ({"input": "Hi", "tools": [{"type": "function"}]}, "`tools[0]`"),
        ({"input": "Hi", "tool_choice": "required"}, "declares none"),
        ({"input": "Hi", "tools": [TIDE], "tool_choice": {"type": "function", "name": "wind"}}, "'wind'"),
    ],
)
def test_a_bad_request_is_refused_naming_the_place(body, place):
    with pytest.raises(InvalidRequest, match=re.escape(place)):
        forwarded(body)


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({"previous_response_id": "resp_1"}, "`previous_response_id`"),
        ({"prompt": {"id": "pmpt_1"}}, "`prompt`"),
        ({"input": "Hi", "conversation": "conv_1"}, "`conversation`"),
        ({"input": "Hi", "background": True}, "`background`"),
        ({"input": "Hi", "tools": [{"type": "local_shell"}]}, "`local_shell`"),
        ({"input": [{"id": "msg_1"}, ASK]}, "'item_reference' at `input[0]`"),
        ({"input": [ASK, {"type": "compaction_trigger"}]}, "`input[1]`"),
        ({"input": [{"role": "user", "content": [{"type": "input_file", "file_id": "f"}]}]}, "`input[0].content[0]`"),
    ],
)
def test_what_only_the_provider_understands_is_forwarded_but_not_translated(body, named):
    assert forwarded(body) == (body | {"model": "m"}, [])
    with pytest.raises(Unsupported, match=re.escape(named)):
        render(body)


def test_history_and_settings_cross_to_chat():
    shown = RESULT | {"output": [{"type": "input_image", "image_url": PNG}]}
    body = {
        "instructions": "Be brief.",
        "input": [ASK, CALL, shown],
        "tools": [TIDE, {"type": "web_search"}],
        "reasoning": {"effort": "low"},
        "text": {"verbosity": "low", "format": {"type": "json_object"}},
        "max_output_tokens": 50,
        "store": False,
    }
    sent, adjusted, _ = render(body)
    assert [message["role"] for message in sent["messages"]] == ["system", "user", "assistant", "tool", "user"]
    assert sent["messages"][-1]["content"][0]["image_url"]["url"] == PNG
    assert (sent["reasoning_effort"], sent["max_tokens"]) == ("low", 50)
    assert sent["response_format"] == {"type": "json_object"}
    assert adjusted == ["dropped tool web_search", "asked for JSON in the prompt"]


def test_a_namespaced_custom_tool_makes_the_round_trip():
    edit = {"type": "custom", "name": "edit", "format": {"type": "grammar", "syntax": "lark", "definition": "start: X"}}
    group = {"type": "namespace", "name": "files", "description": "On disk.", "tools": [edit, TIDE]}
    opening = [{"type": "additional_tools", "role": "developer", "tools": [group]}, ASK]
    calls = chat_call("files__edit", '{"input":"line one"}'), chat_call("files__tide", "{}", 1)
    custom, function = folded(from_chat(*calls, input=opening))["output"]
    assert custom.items() >= {"type": "custom_tool_call", "namespace": "files", "name": "edit"}.items()
    assert (custom["input"], function["namespace"], function["name"]) == ("line one", "files", "tide")

    result = {"type": "custom_tool_call_output", "call_id": "c0", "output": "done"}
    sent, _, _ = render({"input": [*opening, custom, function, result, RESULT]})
    assert re.search("start: X.*On disk", sent["tools"][0]["function"]["description"], re.DOTALL)
    assert [call["function"] for call in sent["messages"][1]["tool_calls"]] == [
        call["tool_calls"][0]["function"] for call in calls
    ]


def test_tools_that_flatten_to_one_name_stay_apart():
    tools = [TIDE, {"type": "namespace", "name": "functions", "tools": [TIDE]}]
    first, second = (tool["function"]["name"] for tool in render({"input": "Hi", "tools": tools})[0]["tools"])
    output = folded(from_chat(chat_call(first, "{}"), chat_call(second, "{}", 1), tools=tools))["output"]
    assert [(item.get("namespace"), item["name"]) for item in output] == [(None, "tide"), ("functions", "tide")]


def test_a_tool_search_that_the_client_runs_declares_what_it_finds():
    tools = [{"type": "tool_search", "execution": "client"}]
    (search,) = folded(from_chat(chat_call("tool_search", '{"query":"sea"}'), tools=tools))["output"]
    assert (search["type"], search["arguments"]) == ("tool_search_call", {"query": "sea"})
    found = {"type": "tool_search_output", "execution": "client", "call_id": "c0", "tools": [TIDE]}
    sent, _, _ = render({"input": [ASK, search, found, CALL | {"namespace": "tide"}, RESULT], "tools": tools})
    assert [tool["function"]["name"] for tool in sent["tools"]] == ["tool_search", "tide"]
    assert sent["messages"][3]["tool_calls"][0]["function"]["name"] == "tide"


def test_sealed_reasoning_returns_to_its_issuer_only():
    output = folded(from_chat({"reasoning_content": "Hm."}, {"content": "Wait."}, chat_call("tide", "{}", 1)))["output"]
    body = {"input": [ASK, *output, RESULT]}
    assert render(body)[0]["messages"][1]["reasoning_content"] == "Hm."
    items = forwarded(body)[0]["input"]
    assert [item.get("type") for item in items] == [None, "message", "function_call", "function_call_output"]
    assert not any("id" in item for item in items)
    foreign = output[0] | {"encrypted_content": envelope.seal([Reasoning("Hm.", "elsewhere")])}
    assert "reasoning_content" not in render({"input": [ASK, foreign, CALL, RESULT]})[0]["messages"][1]


def test_a_providers_own_reasoning_is_forwarded_unless_the_target_refuses_it():
    thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "OPAQUE"}
    body = {"input": [ASK, thought, CALL | {"id": "fc_1"}, RESULT], "invented": 1}
    assert forwarded(body) == (body | {"model": "m"}, [])
    assert forwarded(body, drop_reasoning_state=True)[0]["input"] == [ASK, CALL, RESULT]


def test_quirks_patch_a_forwarded_body():
    note = {"role": "developer", "content": "Metres."}
    body = {"input": [note, ASK, CALL, RESULT, note], "max_output_tokens": 900}
    quirks = {"late_system": "as_user", "tool_ids": "nine", "default_instructions": "Help."}
    sent, adjusted = forwarded(body, stream=True, limit=100, **quirks)
    assert [item.get("role") for item in sent["input"]] == ["developer", "user", None, None, "user"]
    assert re.fullmatch(r"\w{9}", sent["input"][2]["call_id"])
    assert sent["input"][2]["call_id"] == sent["input"][3]["call_id"]
    assert (sent["instructions"], sent["max_output_tokens"], sent["stream"], len(adjusted)) == ("Help.", 100, True, 4)


def test_a_translated_request_is_stateless_and_not_strict():
    system = {"role": "system", "content": "Be brief."}
    tools = [{"type": "function", "function": {"name": "tide"}}]
    sent, adjusted = written(system, ASK, CHAT_CALL, CHAT_RESULT, system, tools=tools, max_tokens=1, stop="x", seed=1)
    assert sent == {
        "model": "m",
        "instructions": "Be brief.",
        "input": [{"type": "message", **ASK}, CALL, RESULT, {"type": "message", **system, "role": "developer"}],
        "tools": [TIDE | {"strict": False}],
        "store": False,
        "include": ["reasoning.encrypted_content"],
        "max_output_tokens": 16,
    }
    assert adjusted == ["dropped seed", "raised max_output_tokens to 16", "dropped stop sequences"]


def test_json_mode_keeps_the_system_prompt_in_the_input():
    sent, _ = written({"role": "system", "content": "Use JSON."}, ASK, response_format={"type": "json_object"})
    assert sent["input"][0]["content"] == "Use JSON."


def test_media_is_written_as_parts_and_audio_rules_the_target_out():
    pdf = {"file_data": "data:application/pdf;base64,AAAA", "filename": "a.pdf"}
    parts = [{"type": "image_url", "image_url": {"url": PNG}}, {"type": "file", "file": pdf}]
    assert written({"role": "user", "content": parts})[0]["input"][0]["content"] == [
        {"type": "input_image", "image_url": PNG, "detail": "auto"},
        {"type": "input_file", **pdf},
    ]
    with pytest.raises(Unsupported, match="audio"):
        written({"role": "user", "content": [{"type": "input_audio", "input_audio": {"data": "AAAA"}}]})


def test_encrypted_reasoning_goes_back_before_its_call_and_a_bare_summary_does_not():
    thoughts = (
        Reasoning("Gist", "here", {"id": "rs_0"}),
        Reasoning("", "here", {"id": "rs_1", "encrypted_content": "X"}),
    )
    sent, _ = written(ASK, CHAT_CALL, CHAT_RESULT, options={"cached_reasoning": {1: (thoughts,)}})
    assert sent["input"][1:3] == [{"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "X"}, CALL]


def test_an_exchange_is_appended_to_plain_text_input():
    items = RESPONSES.append_exchange({"input": "Hi"}, "{", "Again.")["input"]
    assert [(item["role"], item["content"]) for item in items] == [
        ("user", "Hi"),
        ("assistant", "{"),
        ("user", "Again."),
    ]
