"""Keep-alives, clients that leave or stop reading, and replies that come in the other form."""

import json
import threading
import tracemalloc

import pytest

from tests.routing.helpers import TWO, both_ways, called, raw_request, refusal
from tests.support.clients import PROTOCOLS, TIDE, Call, events
from tests.support.upstream import FOREVER, Error, Raw, Reply, Silence, Stall, wait_until


@pytest.fixture
def quick_keepalives(settings):
    settings.KEEPALIVE_SECONDS = 0.03


@pytest.mark.parametrize("protocol", ["chat", "responses"])
def test_fallback_goes_on_behind_keep_alives(gateway, upstream, sdk, quick_keepalives, protocol):
    gateway.route(upstream, TWO, protocol, retries=0)
    upstream.script(Error(500, wait=0.1), model="first")
    upstream.script(Reply("One two three", fault=Stall(after=1, wait=0.1)), model="second")
    result = sdk.say("smart", stream=True)
    assert (result.text, result.finish, result.model) == ("One two three", "stop", "second")
    assert "x-turnout-target" not in result.headers
    assert result.headers["x-request-id"] == gateway.log()[0].request_id


def test_keep_alives_take_the_form_that_each_client_accepts(gateway, upstream, sdk, quick_keepalives):
    gateway.route(upstream)
    upstream.script(Silence())
    with sdk.open("smart", stream=True) as response:
        first = next(response.iter_bytes())
    forms = {"chat": b": keep-alive", "messages": b"event: ping", "responses": b"event: response.in_progress"}
    assert forms[sdk.protocol] in first if sdk.protocol in forms else first.isspace()


def test_a_failure_after_keep_alives_comes_in_the_stream(gateway, upstream, sdk, quick_keepalives):
    gateway.route(upstream)
    upstream.script(Error(400, "That will not do.", wait=0.1))
    error = refusal(sdk, stream=True)
    assert (error.status, error.message) == (200, "That will not do.")


@both_ways
@pytest.mark.parametrize(
    "stage",
    [Silence(), Reply("One", first_token=FOREVER), Reply("One two three", fault=Stall(after=2))],
    ids=["before headers", "before content", "midway"],
)
def test_a_client_that_leaves_frees_its_upstream_call(gateway, upstream, sdk, stream, stage):
    gateway.route(upstream, TWO)
    upstream.script(stage)
    with raw_request(sdk, stream=stream):
        wait_until(lambda: upstream.in_flight)
    wait_until(lambda: upstream.abandoned)
    [row] = gateway.log()
    assert (row.status, row.verdict, row.estimated) == (499, "cancelled", True)
    assert called(upstream) == ["first"]
    assert not gateway.holds()
    assert not gateway.node.router.traffic.in_flight


def test_a_client_that_stops_reading_slows_the_upstream_and_is_then_dropped(gateway, upstream):
    gateway.route(upstream, idle_timeout=0.3)
    upstream.script(Raw([chunk({"content": "x" * 500_000})] * 120))
    with raw_request(gateway.client(), stream=True):
        wait_until(lambda: upstream.abandoned)
        [row] = gateway.log()
    assert (row.error, row.message) == ("client_disconnected", "the client stopped reading")
    assert not gateway.holds()


@pytest.mark.parametrize(("client", "store"), [*((name, False) for name in PROTOCOLS), ("responses", True)])
def test_the_request_body_is_let_go_at_the_commit_but_for_one_copy_to_store(gateway, upstream, client, store):
    fields = {"store": store} if client == "responses" else {}
    gateway.route(upstream)
    upstream.script(Reply("One two", fault=Stall(after=1)))
    tracemalloc.start()
    try:
        with gateway.client(client).open("smart", "word " * 400_000, stream=True, **fields) as response:
            chunks = response.iter_bytes()
            next(chunks)
            traces, counted = tracemalloc.take_snapshot().traces, gateway.node.buffers.held
    finally:
        tracemalloc.stop()
    large = [trace.traceback[-1].filename for trace in traces if trace.size > 1_000_000]
    ours = [name for name in large if "site-packages" not in name and "/tests/" not in name and "/lib/" not in name]
    assert len(ours) == counted // 2_000_000 == int(store)


@pytest.mark.parametrize("protocol", PROTOCOLS)
@both_ways
def test_a_reply_in_the_other_form_is_converted(gateway, upstream, protocol, stream):
    gateway.route(upstream, protocol=protocol)
    call = Call("tide", {"port": "A"})
    upstream.script(Reply("Looking.", reasoning="Hm.", calls=[call], stream=not stream))
    result = gateway.client(protocol).say("smart", stream=stream, tools=[TIDE], reasoning=True)
    assert (result.text, result.reasoning, result.calls, result.usage.total_output) == ("Looking.", "Hm.", [call], 7)
    assert ("event-stream" in result.headers["content-type"]) == stream


def test_an_error_after_the_finish_reason_takes_the_terminals_place(gateway, upstream):
    gateway.route(upstream)
    chunks = [
        b'data: {"choices":[{"index":0,"delta":{"content":"Low"}}]}\n\n',
        b'data: {"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}\n\n',
        b'data: {"error":{"message":"It broke.","code":502}}\n\ndata: [DONE]\n\n',
    ]
    upstream.script(Raw(chunks))
    content, last = events(gateway.client().post("smart", stream=True))
    assert content.data["choices"][0]["delta"] == {"role": "assistant", "content": "Low"}
    assert last.data["error"]["message"] == "a/m: It broke."


def test_content_flows_before_the_reply_is_over(gateway, upstream, sdk):
    gateway.route(upstream)
    gate = threading.Event()
    upstream.script(Reply("Early late", fault=Stall(after=1, wait=gate)))
    with sdk.open("smart", stream=True) as response:
        chunks = response.iter_bytes()
        assert b"Early" in next(chunks)
        gate.set()
        assert b"late" in b"".join(chunks)


def chunk(delta, finish_reason=None):
    return f"data: {json.dumps({'choices': [{'index': 0, 'delta': delta, 'finish_reason': finish_reason}]})}\n\n"


OPEN_CALL = {"tool_calls": [{"index": 0, "id": "c1", "function": {"name": "tide", "arguments": '{"port":"A'}}]}
DISGUISED_FAILURES = {
    "a flat error": ['data: {"code":500,"message":"Internal server error"}\n\n', "data: [DONE]\n\n"],
    "a failure's finish reason": [chunk({}, "SERVER_ERROR"), "data: [DONE]\n\n"],
    "half a tool call": [chunk(OPEN_CALL), "data: [DONE]\n\n"],
    "more after the finish reason": [chunk({}, "stop"), chunk({"content": " and"})],
    "a damaged field name": [chunk({"content": " and"}).replace("data", "dXta"), chunk({}, "stop")],
}


@pytest.mark.parametrize("ending", DISGUISED_FAILURES.values(), ids=DISGUISED_FAILURES)
def test_an_ending_that_only_looks_normal_is_a_failure(gateway, upstream, ending):
    gateway.route(upstream, TWO, delivery="whole", retries=0)
    upstream.script(Raw([chunk({"content": "Low"}), *ending]), model="first")
    assert gateway.client().say("smart", stream=True).model == "second"


def test_a_server_that_ends_every_chunk_with_a_finish_reason_is_read_to_its_end(gateway, upstream):
    gateway.route(upstream, protocol="gemini")
    candidate = 'data: {"candidates":[{"content":{"parts":[{"text":"%d"}]},"finishReason":"STOP"}]}\n\n'
    upstream.script(Raw([candidate % 1, candidate % 2, *["\n"] * 400, candidate % 3]))
    assert gateway.client().say("smart", stream=True).text == "123"


def test_comments_keep_a_stream_alive_but_not_for_ever(gateway, upstream):
    gateway.route(upstream, TWO, delivery="whole", idle_timeout=0.3, timeout=0.5)
    upstream.script(Raw([chunk({"content": "Low"}), *[": still here\n\n"] * 30_000]), model="first")
    assert gateway.client().say("smart", stream=True).model == "second"
    assert gateway.log()[0].attempts[0]["duration_ms"] >= 490
