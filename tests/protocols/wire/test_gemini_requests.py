import copy
import json
import re

import pytest
from google.genai import types

from providers.wire.chat import CHAT
from providers.wire.conversation import Reasoning, Thinking
from providers.wire.envelope import seal
from providers.wire.errors import InvalidRequest, Unsupported
from providers.wire.gemini import GEMINI
from providers.wire.gemini.signatures import PLACEHOLDER
from tests.protocols.wire.gemini_helpers import call, destination, model, render, response, user

HI = {"role": "user", "content": "Hi"}
SEALED = seal([Reasoning("hm", "elsewhere", {"signature": "s"})])


def to_gemini(*messages, target=None, **fields):
    body = render(CHAT, GEMINI, {"messages": list(messages or [HI]), **fields}, target)
    for content in body["contents"]:
        types.Content.model_validate_json(json.dumps(content))
    types.GenerationConfig.model_validate(body.get("generationConfig", {}))
    return body


def calls(*ids):
    function = {"name": "tide", "arguments": "{}"}
    return {"role": "assistant", "tool_calls": [{"id": one, "function": function} for one in ids]}


def test_snake_case_and_single_objects_are_read():
    declaration = {"name": "tide", "parameters": {"type": "OBJECT", "properties": {"port_id": {"type": "STRING"}}}}
    body = {
        "system_instruction": {"parts": {"text": "Be brief."}},
        "contents": {"parts": {"inline_data": {"mime_type": "image/png", "data": "-_8"}}},
        "tools": {"function_declarations": declaration},
        "tool_config": {"function_calling_config": {"mode": "any", "allowed_function_names": "tide"}},
        "generation_config": {"max_output_tokens": 9.0, "top_p": 0.5, "stop_sequences": "END", "seed": None},
    }
    sent = render(GEMINI, CHAT, body)
    assert sent["messages"][0] == {"role": "system", "content": "Be brief."}
    assert sent["messages"][1]["content"][0]["image_url"]["url"] == "data:image/png;base64,+/8="
    assert sent["tools"][0]["function"]["parameters"]["properties"] == {"port_id": {"type": "string"}}
    assert sent["tool_choice"]["function"] == {"name": "tide"}
    assert (sent["max_tokens"], sent["top_p"], sent["stop"]) == (9, 0.5, ["END"])


def test_calls_without_ids_pair_by_name_and_order_and_keep_their_ids():
    results = [response("wind", response={"knots": 3}), response(id="made-up"), response(response={"a_b": [1]})]
    contents = [user("Go"), model(call(), call("wind"), call()), user(*results)]
    messages = render(GEMINI, CHAT, {"contents": contents})["messages"]
    ids = [one["id"] for one in messages[1]["tool_calls"]]
    assert [(one["tool_call_id"], json.loads(one["content"])) for one in messages[2:]] == list(
        zip(ids, [{"output": "low"}, {"knots": 3}, {"a_b": [1]}], strict=True)
    )
    longer = render(GEMINI, CHAT, {"contents": [*contents, model(call()), user(response())]})["messages"]
    assert longer[: len(messages)] == messages


def test_a_reply_kept_chunk_by_chunk_is_one_text():
    contents = [user("Go"), model("The ti"), model("de"), model(""), user("And?")]
    assert render(GEMINI, CHAT, {"contents": contents})["messages"][1] == {"role": "assistant", "content": "The tide"}


@pytest.mark.parametrize(
    ("fields", "place"),
    [
        ({"cached_content": "cachedContents/1"}, "cachedContent"),
        ({"generationConfig": {"candidateCount": 2}}, "candidateCount"),
        ({"generationConfig": {"responseModalities": ["TEXT", "IMAGE"]}}, "responseModalities"),
        ({"generationConfig": {"responseMimeType": "text/x.enum"}}, "responseMimeType"),
        ({"contents": user({"fileData": {"fileUri": "gs://bucket/a.pdf"}})}, "contents[0].parts[0]"),
        ({"contents": user("A", {"executableCode": {"code": "1"}})}, "contents[0].parts[1]"),
    ],
)
def test_what_only_gemini_can_take_is_named(fields, place):
    with pytest.raises(Unsupported, match=re.escape(place)):
        GEMINI.read_request({"contents": [user("Hi")], **fields}, {})


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ({}, "contents"),
        ({"contents": []}, "at least one"),
        ({"contents": [{"role": "robot"}]}, "Unknown role"),
        ({"contents": [user("Hi"), model("The")]}, "prefill"),
        ({"contents": [{"parts": ["Hi"]}]}, "contents[0].parts[0]"),
        (
            {
                "contents": user("Hi"),
                "tools": {"functionDeclarations": [{"name": "a"}, {"name": "a", "description": "Other."}]},
            },
            "more than once",
        ),
        ({"contents": user("Hi"), "generationConfig": {"temperature": "hot"}}, "generationConfig.temperature"),
    ],
)
def test_a_bad_request_is_refused_with_its_place(body, complaint):
    with pytest.raises(InvalidRequest, match=re.escape(complaint)):
        render(GEMINI, GEMINI, body)


def test_settings_with_no_neutral_form_are_reported():
    body = {"contents": user("Hi"), "tools": [{"google_search": {}}], "safetySettings": [{"threshold": "OFF"}]}
    assert GEMINI.read_request(body, {}).dropped == ("safetySettings", "tool googleSearch")


@pytest.mark.parametrize(
    ("config", "thinking"),
    [
        ({"thinkingLevel": "LOW"}, Thinking("low")),
        ({"thinking_budget": 0}, Thinking(budget=0)),
        ({"thinkingBudget": -1}, Thinking()),
        ({}, None),
    ],
)
def test_thinking_is_read(config, thinking):
    body = {"contents": user("Hi"), "generationConfig": {"thinkingConfig": config}}
    assert GEMINI.read_request(body, {}).thinking == thinking


def test_forwarding_changes_nothing_but_a_limit_that_is_too_high():
    body = {"contents": [user("Go"), model(call()), user(response())], "nextMonth": 1}
    assert GEMINI.forward(body, {}, destination()) is body
    sent = render(GEMINI, GEMINI, body | {"generation_config": {"max_output_tokens": 5000}})
    assert sent == body | {"generation_config": {"max_output_tokens": 1000}}


def test_forwarding_removes_only_another_protocols_reasoning():
    own = [user("Go"), model({"text": "mine", "thought": True}, call(signature="U0lH")), user(response())]
    foreign = [model({"text": "hm", "thought": True}), model({"text": "So", "thought_signature": SEALED}, call())]
    body = {"contents": [*own, *foreign, user(response())]}
    before = copy.deepcopy(body)
    sent = render(GEMINI, GEMINI, body)
    assert sent["contents"] == [*own, model("So", call(signature=PLACEHOLDER)), user(response())]
    assert body == before


def test_dropping_reasoning_state_leaves_placeholders():
    body = {"contents": [user("Go"), model(call(signature="U0lH"), call()), user(response(), response())]}
    sent = render(GEMINI, GEMINI, body, destination(drop_reasoning_state=True))
    assert sent["contents"][1] == model(call(signature=PLACEHOLDER), call())


def test_a_foreign_step_gets_one_placeholder_and_its_responses_stand_alone():
    results = [{"role": "tool", "tool_call_id": one, "content": "low"} for one in "ab"]
    assert to_gemini(HI, calls("a", "b"), *results, HI)["contents"][1:] == [
        model(call(id="a", signature=PLACEHOLDER), call(id="b")),
        user(response(id="a"), response(id="b")),
        user("Hi"),
    ]


def test_a_history_cannot_open_with_a_call():
    contents = to_gemini(calls("a"), {"role": "tool", "tool_call_id": "a", "content": "low"})["contents"]
    assert [content["role"] for content in contents] == ["user", "model", "user"]


def test_media_in_a_tool_result_stays_media():
    images = [
        {"type": "image_url", "image_url": url} for url in ("data:image/png;base64,AAAA", "https://a.test/b.webp")
    ]
    contents = to_gemini(HI, calls("a"), {"role": "tool", "tool_call_id": "a", "content": images})["contents"]
    inline = {"inlineData": {"mimeType": "image/png", "data": "AAAA"}}
    assert contents[2]["parts"][0]["functionResponse"]["parts"] == [inline]
    assert contents[3] == user({"fileData": {"mimeType": "image/webp", "fileUri": "https://a.test/b.webp"}})


def test_schemas_reach_gemini_untouched():
    schema = {"type": "object", "properties": {"days": {"type": "integer", "exclusiveMinimum": 0}}}
    body = to_gemini(
        tools=[{"function": {"name": "tide", "parameters": schema}}],
        response_format={"type": "json_schema", "json_schema": {"schema": schema}},
    )
    assert types.Tool.model_validate(body["tools"][0]).function_declarations[0].parameters_json_schema == schema
    assert body["generationConfig"] == {"responseMimeType": "application/json", "responseJsonSchema": schema}


@pytest.mark.parametrize(
    ("style", "effort", "config"),
    [
        ("budget", "low", {"includeThoughts": True, "thinkingBudget": 2048}),
        ("budget", "max", {"includeThoughts": True, "thinkingBudget": 24576}),
        ("budget", "none", {"thinkingBudget": 0}),
        ("effort", "low", {"includeThoughts": True, "thinkingLevel": "LOW"}),
        ("effort", "none", {"thinkingLevel": "MINIMAL"}),
    ],
)
def test_the_thinking_style_picks_budget_or_level(style, effort, config):
    body = to_gemini(reasoning_effort=effort, target=destination(thinking_style=style))
    assert body["generationConfig"]["thinkingConfig"] == config


def test_reask_appends_and_overrides_in_the_clients_spelling():
    body = {"contents": user("Hi"), "generation_config": {"top_p": 1, "seed": 2}}
    assert GEMINI.override_sampling(GEMINI.append_exchange(body, "{", "Again"), {"top_p": 0.5}) == {
        "contents": [user("Hi"), model("{"), user("Again")],
        "generation_config": {"topP": 0.5, "seed": 2},
    }


def test_a_model_name_stays_inside_its_path_segment():
    assert GEMINI.path("models/m-1.5", True) == "/models/m-1.5:streamGenerateContent?alt=sse"
    assert GEMINI.path("../a b?c", False) == "/models/..%2Fa%20b%3Fc:generateContent"
