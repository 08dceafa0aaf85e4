"""Chat Completions, in the dialects that its many servers speak."""

import pytest

from providers.wire.conversation import Reasoning, Text, ToolCall
from providers.wire.errors import Garbled, InvalidRequest, Unsupported, UpstreamError
from providers.wire.events import Usage
from providers.wire.protocols import CHAT, GEMINI, MESSAGES
from tests.protocols.wire.responses_helpers import ASK, chat_call, read, render

TOOLS = [{"type": "function", "function": {"name": name, "parameters": {"type": "object"}}} for name in "abc"]
STOP = {"choices": [{"finish_reason": "stop"}]}


def chunk(**delta):
    return {"choices": [{"delta": delta}]}


def parts(*chunks):
    return read([*chunks, STOP], CHAT)[0].decoder.parts


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"messages": []}, "at least one message"),
        ({"messages": [{"role": "robot"}]}, r"Unknown role 'robot' at `messages\[0\]`"),
        ({"messages": [ASK | {"content": 7}]}, r"got `int` - at `messages\[0\].content`"),
        ({"messages": [ASK, {"role": "assistant", "content": "It"}]}, "prefill"),
        ({"tools": [*TOOLS, TOOLS[0] | {"strict": True}]}, "more than once"),
        ({"tool_choice": "required"}, "declares none"),
        ({"tools": TOOLS, "tool_choice": {"function": {"name": "d"}}}, "not declared"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(fields, complaint):
    with pytest.raises(InvalidRequest, match=complaint):
        render({"messages": [ASK]} | fields, CHAT)


@pytest.mark.parametrize("fields", [{"n": 2}, {"modalities": ["audio"]}, {"functions": [{"name": "a"}]}])
def test_what_only_chat_can_ask_for_is_not_translated(fields):
    assert render({"messages": [ASK]} | fields, CHAT)[0].items() >= fields.items()
    with pytest.raises(Unsupported, match="only to a chat target"):
        render({"messages": [ASK]} | fields, CHAT, MESSAGES)


def test_forwarding_changes_only_the_model_and_asks_for_usage():
    body = {"model": "smart", "messages": [ASK | {"novel": 1}], "stream": True, "stream_options": {"other": 1}}
    sent, notes, translator = render(body, CHAT, stream=True)
    assert sent == body | {"model": "m", "stream_options": {"other": 1, "include_usage": True}}
    assert (notes, translator) == ([], None)


def test_allowed_tools_are_the_only_ones_offered():
    choice = {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": TOOLS[:2]}}
    sent, _, _ = render({"messages": [ASK], "tools": TOOLS, "tool_choice": choice}, CHAT, MESSAGES)
    assert ([tool["name"] for tool in sent["tools"]], sent["tool_choice"]) == (["a", "b"], {"type": "any"})


def test_an_image_that_the_model_made_goes_back_to_it():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBORw0KGgo="}}
    sent, _, _ = render({"messages": [ASK, {"role": "assistant", "images": [image]}, ASK]}, CHAT, GEMINI)
    assert sent["contents"][1]["parts"] == [{"inlineData": {"mimeType": "image/png", "data": "iVBORw0KGgo="}}]


@pytest.mark.parametrize(
    "thought",
    [
        {"reasoning_content": "Hm."},
        {"reasoning": "Hm."},
        {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}]},
    ],
)
def test_reasoning_is_read_under_each_of_its_names(thought):
    assert parts(chunk(**thought), chunk(content="Low.")) == [Reasoning("Hm.", "here"), Text("Low.")]


def test_reasoning_details_are_put_together_as_state():
    pieces = [
        {"type": "reasoning.text", "index": 0} | one for one in ({"text": "H"}, {"text": "m"}, {"signature": "s"})
    ]
    thought, call = parts(*(chunk(reasoning_details=[one]) for one in pieces), chunk(**chat_call("a", "")))
    assert thought.state == {"reasoning_details": [pieces[0] | {"text": "Hm", "signature": "s"}]}
    assert call == ToolCall("c0", "a", "{}")


def test_an_empty_stub_of_a_call_is_no_call():
    stub = {"index": 0, "id": "", "function": {"name": "", "arguments": ""}}
    assert parts(chunk(content="Low.", tool_calls=[stub])) == [Text("Low.")]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"prompt_tokens_details": {"cached_tokens": 4}}, Usage(6, 4, None, 5)),
        ({"prompt_cache_hit_tokens": 4}, Usage(6, 4, None, 5)),
        ({"prompt_tokens_details": {"cached_tokens": 161}}, Usage(10, output=5)),
        ({"completion_tokens_details": {"reasoning_tokens": 3}, "total_tokens": 15}, Usage(10, output=2, reasoning=3)),
        ({"completion_tokens_details": {"reasoning_tokens": 7}, "total_tokens": 22}, Usage(10, output=5, reasoning=7)),
        ({"total_tokens": 22}, Usage(10, output=5, reasoning=7)),
        ({"completion_tokens": None, "prompt_tokens_details": []}, Usage(10)),
    ],
)
def test_usage_is_read_into_disjoint_buckets(fields, expected):
    usage = {"prompt_tokens": 10, "completion_tokens": 5} | fields
    assert read([STOP, {"choices": [], "usage": usage}], CHAT)[1].usage == expected


def test_either_a_finish_reason_or_done_ends_a_stream():
    assert [read([chunk(content="Low."), end], CHAT)[1].reason for end in (STOP, "[DONE]")] == ["stop", "stop"]
    with pytest.raises(Garbled, match="before its final event"):
        read([chunk(content="Low.")], CHAT)


def test_every_choice_must_finish():
    second = {"choices": [{"index": 1, "delta": {"content": "High."}}]}
    with pytest.raises(Garbled):
        read([chunk(content="Low."), second, STOP], CHAT)


@pytest.mark.parametrize("error", [{"error": {"message": "No."}}, {"x_groq": {"error": "No."}}, {"object": "error"}])
def test_an_error_counts_even_after_the_finish_reason(error):
    with pytest.raises(UpstreamError):
        read([chunk(content="Low."), STOP, error, "[DONE]"], CHAT)


def test_a_whole_reply_loses_nothing_as_a_stream():
    call = {"id": "c1", "type": "function", "function": {"name": "a", "arguments": "{}"}}
    message = {"role": "assistant", "content": "Low.", "annotations": [{"a": 1}], "tool_calls": [call]}
    choice = {"index": 0, "message": message, "logprobs": {"content": [{"token": "L"}]}, "finish_reason": "tool_calls"}
    body = {"id": "c", "object": "chat.completion", "choices": [choice], "usage": {"prompt_tokens": 1}, "novel": 1}
    assert CHAT.fold(CHAT.unfold(body)) == body
