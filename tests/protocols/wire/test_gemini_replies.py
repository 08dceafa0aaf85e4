import json

import httpx2
import pytest
from google import genai
from google.genai import errors, types

from providers.wire.chat import CHAT
from providers.wire.chat.reasoning_history import History
from providers.wire.errors import BadGeneration, Category, Garbled, Problem, UpstreamError
from providers.wire.events import Usage
from providers.wire.gemini import GEMINI, JsonArrayWriter
from providers.wire.gemini.signatures import PLACEHOLDER
from providers.wire.protocol import Outline
from tests.protocols.wire.gemini_helpers import (
    call,
    chat_call,
    chunk,
    from_chat,
    model,
    read_stream,
    render,
    response,
    user,
)

LIMITED = Problem(Category.RATE_LIMIT, "Slow down.", retry_after=2.5, details={"hint": "wait"})


def relay(*chunks):
    return read_stream(GEMINI, GEMINI, chunks)


def sdk(*bodies, sent=None):
    """An SDK client that is answered with each of `bodies` in turn."""
    answers = iter(bodies)

    def answer(request):
        if sent is not None:
            sent.append(json.loads(request.content))
        return httpx2.Response(200, content=next(answers))

    options = {"httpx_client": httpx2.Client(transport=httpx2.MockTransport(answer)), "base_url": "http://127.0.0.1"}
    return genai.Client(api_key="made-up", vertexai=False, http_options=options)


def as_stream(chunks):
    writer = GEMINI.stream_writer("m", Outline(None))
    return writer.keepalive() + writer.write([(one, None) for one in chunks]) + writer.keepalive() + writer.close()


@pytest.mark.parametrize(
    ("part", "has_content"),
    [
        ({"text": " \n"}, False),
        ({"text": "", "thoughtSignature": "U0lH"}, False),
        ({"text": "hm", "thought": True}, True),
        (call(), True),
        ({"executableCode": {"code": "1"}}, True),
        ({"inlineData": {"mimeType": "image/png", "data": "AAAA"}}, True),
        ({"nextMonth": {"a": 1}}, True),
    ],
)
def test_what_counts_as_content(part, has_content):
    decoder = relay(chunk(part, reason="STOP"))[0].decoder
    assert (decoder.has_content, decoder.normal_end) == (has_content, False)


@pytest.mark.parametrize(
    ("last", "reason"),
    [
        (chunk(call(), reason="STOP"), "tool_calls"),
        ({"candidates": [{"content": {}, "finishReason": "MAX_TOKENS"}]}, "length"),
        ({"candidates": [{"finishReason": "RECITATION"}]}, "content_filter"),
        ({"promptFeedback": {"blockReason": "OTHER"}}, "content_filter"),
        (chunk("a", reason="NEXT_MONTH"), "other"),
    ],
)
def test_finish_reasons(last, reason):
    assert relay(last)[1].reason == reason


@pytest.mark.parametrize(
    ("last", "failure"),
    [
        (chunk(call(), reason="UNEXPECTED_TOOL_CALL"), BadGeneration),
        (chunk("b"), Garbled),
        (chunk("b", reason="FINISH_REASON_UNSPECIFIED"), Garbled),
        ({"candidates": [{"finishReason": "STOP"}, {"index": 1}]}, Garbled),
        ({"error": {"code": 503}}, UpstreamError),
    ],
)
def test_a_failure_is_no_answer(last, failure):
    with pytest.raises(failure):
        relay(chunk("a"), last)


def test_the_terminal_waits_for_the_verdict():
    reader, _ = relay(chunk("a"), chunk("b", reason="STOP"))
    assert (reader.ready, len(reader.frames)) == (1, 2)


def test_usage_is_the_last_that_has_counts():
    counts = {"promptTokenCount": 10, "cachedContentTokenCount": 4, "toolUsePromptTokenCount": 1}
    first = chunk("a", usageMetadata=counts | {"thoughtsTokenCount": 7})
    assert relay(first, chunk(reason="STOP", usageMetadata={"trafficType": "x"}))[1].usage == Usage(7, 4, None, 0, 7)
    assert not relay(chunk("a", reason="STOP", usageMetadata={"promptTokenCount": "many"}))[1].usage.known


def test_a_signature_returns_to_its_call_through_a_chat_client():
    reader, _ = read_stream(CHAT, GEMINI, [chunk("Looking."), chunk(call(signature="U0lH"), call(), reason="STOP")])
    message = CHAT.fold([payload for payload, _ in reader.frames])["choices"][0]["message"]
    results = [{"role": "tool", "tool_call_id": one["id"], "content": "low"} for one in message["tool_calls"]]
    cached_reasoning = {1: History.of("key", []).next_turn(reader.decoder.parts, "here")[1]}
    body = render(
        CHAT, GEMINI, {"messages": [{"role": "user", "content": "Go"}, message, *results]}, None, cached_reasoning
    )
    assert [part.get("thoughtSignature") for part in body["contents"][1]["parts"]] == [None, "U0lH", None]


def test_reasoning_survives_the_sdks_chat_history():
    first = from_chat({"reasoning_content": "h"}, {"reasoning_content": "m"}, chat_call("{}"), chat_call("{}", 1))
    sent = []
    client = sdk(as_stream(first), as_stream(from_chat({"content": "Low."})), sent=sent)
    chat = client.chats.create(model="m")
    assert [len(one.function_calls or ()) for one in chat.send_message_stream("Go")] == [0, 0, 2]
    results = [types.Part.model_validate(response())] * 2
    assert "".join(one.text or "" for one in chat.send_message_stream(results)) == "Low."
    messages = render(GEMINI, CHAT, sent[1])["messages"]
    assert messages[1]["reasoning_content"] == "hm"
    assert [message.get("tool_call_id") for message in messages[2:]] == ["c0", "c1"]


def test_reasoning_survives_a_client_that_drops_thoughts():
    parts = GEMINI.fold(from_chat({"reasoning_content": "hm"}, {"content": "Lo"}, {"content": "w."}))
    thought, text = parts["candidates"][0]["content"]["parts"]
    assert thought == {"text": "hm", "thought": True}
    message = render(GEMINI, CHAT, {"contents": [user("Go"), model(text), user("And?")]})["messages"][1]
    assert message == {"role": "assistant", "content": "Low.", "reasoning_content": "hm"}


def test_a_whole_reply_is_in_the_sdks_shape():
    usage = {"prompt_tokens": 9, "completion_tokens": 5, "completion_tokens_details": {"reasoning_tokens": 2}}
    whole = GEMINI.fold(from_chat({"content": "So"}, chat_call('{"a":1}'), usage=usage))
    assert whole["candidates"][0]["content"] == model("So", call(id="c0", args={"a": 1}, signature=PLACEHOLDER))
    counts = types.GenerateContentResponse.model_validate_json(json.dumps(whole)).usage_metadata
    assert (counts.candidates_token_count, counts.thoughts_token_count, counts.total_token_count) == (3, 2, 14)


def test_broken_arguments_fail_unless_the_limit_cut_them():
    with pytest.raises(Garbled):
        from_chat(chat_call('{"a":'))
    (last,) = from_chat(chat_call('{"a":'), reason="length")
    assert last["candidates"] == [{"content": model(""), "index": 0, "finishReason": "MAX_TOKENS"}]


def test_folding_keeps_signatures_and_citations():
    chunks = [chunk("a"), chunk("b"), chunk({"text": "", "thoughtSignature": "U0lH"}, reason="STOP")]
    for at in (0, 1):
        chunks[at]["candidates"][0]["citationMetadata"] = {"citationSources": [at]}
    assert GEMINI.fold(chunks)["candidates"][0] == {
        "content": model("ab", {"text": "", "thoughtSignature": "U0lH"}),
        "citationMetadata": {"citationSources": [0, 1]},
        "finishReason": "STOP",
    }


def test_the_sdk_raises_on_a_failure_in_the_stream():
    client = sdk(as_stream([chunk("a")]) + GEMINI.stream_writer("m", Outline(None)).fail(LIMITED))
    stream = client.models.generate_content_stream(model="m", contents="Hi")
    assert next(stream).text == "a"
    with pytest.raises(errors.ClientError, match="Slow down") as caught:
        next(stream)
    error = caught.value.details["error"]
    assert (error["status"], error["hint"], error["details"][-1]["retryDelay"]) == ("RESOURCE_EXHAUSTED", "wait", "3s")


def test_a_stream_without_sse_is_one_array():
    good, bad = JsonArrayWriter("m", Outline(None)), JsonArrayWriter("m", Outline(None))
    written = good.keepalive() + good.write([({"a": 1}, None)]) + good.keepalive() + good.write([({}, b'{"b":2}')])
    assert json.loads(written + good.close()) == [{"a": 1}, {"b": 2}]
    assert json.loads(bad.fail(LIMITED)) == [GEMINI.error_body(LIMITED)]
