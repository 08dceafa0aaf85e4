"""A budget is overshot by one request at most, whatever a burst is made of."""

import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evidence.models import RequestLog
from providers.wire.bounds import read_bounds
from tests.keys.helpers import ask, configure, costing
from tests.support.gateway import KEY, connection
from tests.support.upstream import EndEarly, Raw, Reply, Stall, Usage, wait_until

PRICE = {"input_price": 3, "output_price": 15, "context_window": 128_000}
PROSE = "The tide is low at the port. " * 7000
DATA_URI = "data:image/png;base64," + "QUJD" * 1250
KINDS = {  # each request's content, and the prompt tokens that it is billed for
    "text": (PROSE, 50_000),
    "dense": ("1 " * 40_000, 80_000),
    "prose around a data URI": (PROSE + DATA_URI + PROSE, 100_000),
    "data URI": ([{"type": "image_url", "image_url": {"url": DATA_URI}}], 48_000),
    "URL": ([{"type": "image_url", "image_url": {"url": "https://example.invalid/a.png"}}], 100_000),
    "file": ([{"type": "file", "file": {"file_id": "file-1"}}], 120_000),
    "failover": (PROSE, 50_000),
    "cancelled": (PROSE, 50_000),
}


def answer(request):
    kind, wait = request.json["metadata"]["kind"], float(request.json["metadata"]["wait"])
    faults = {"failover": EndEarly(after=2), "cancelled": Stall(after=1)}
    return Reply("One two three", usage=Usage(input=KINDS[kind][1], output=50), wait=wait, fault=faults.get(kind))


def send(node, kind, wait):
    messages, metadata = [{"role": "user", "content": KINDS[kind][0]}], {"kind": kind, "wait": str(wait)}
    model, stream = "whole" if kind == "failover" else "live", kind in ("failover", "cancelled")
    with node.client().open(model, stream=stream, messages=messages, metadata=metadata, max_tokens=50) as response:
        if kind != "cancelled":
            response.read()
        return response.status_code


def assert_burst_holds(nodes, upstream, budget, requests):
    targets = [f"{name}/m" for name in "abcd"]
    nodes[0].configure(
        connections=[connection(name, upstream, models={"m": PRICE}) for name in "abcd"],
        combos=[{"name": each, "targets": targets, "retries": 0, "delivery": each} for each in ("live", "whole")],
        keys=[{"name": "tests", "secret": KEY, "budget_usd": budget}],
    )
    nodes[-1].sync()
    upstream.enforce(None)
    upstream.script(answer)
    with ThreadPoolExecutor(len(requests)) as pool:
        sent = [pool.submit(send, nodes[turn % len(nodes)], *request) for turn, request in enumerate(requests)]
    for node in nodes:
        node.logged()
    costs = [attempt.get("cost_usd", 0) for row in RequestLog.objects.all() for attempt in row.attempts]
    assert budget <= sum(costs) < budget + max(costs)
    statuses = {each.result() for each in sent}
    assert 402 in statuses
    assert 429 not in statuses


@pytest.mark.parametrize("seed", range(4))
def test_a_mixed_burst_overshoots_by_one_attempt_at_most(nodes, upstream, seed):
    chance = random.Random(seed)
    requests = [(chance.choice(list(KINDS)), chance.choice([0, 0.01, 0.05])) for _ in range(24)]
    assert_burst_holds(nodes, upstream, chance.choice([0.5, 1, 2]), requests)


@pytest.mark.parametrize("kind", ["prose around a data URI", "URL", "failover"])
def test_a_burst_of_one_kind_overshoots_by_one_attempt_at_most(single, upstream, kind):
    assert_burst_holds(single, upstream, 1, [(kind, 0.05)] * 30)


def test_requests_that_only_others_in_flight_are_in_the_way_of_wait_their_turn(nodes, upstream):
    configure(nodes, upstream, price={"input_price": 2.5, "output_price": 10}, max_wait=10, budget_usd=5)
    gate = threading.Event()
    upstream.script(costing(10, wait=gate))
    with ThreadPoolExecutor(8) as pool:
        sent = [pool.submit(ask, nodes[turn % len(nodes)]) for turn in range(8)]
        wait_until(lambda: sum(node.requests_read() for node in nodes) == 8 and len(upstream.requests) >= 4)
        gate.set()
    assert [each.result().status_code for each in sent] == [200] * 8
    assert upstream.peak_in_flight == 4


def test_the_wait_for_a_budget_ends_with_max_wait(nodes, upstream):
    configure(nodes, upstream, max_wait=0.05, budget_usd=1)
    upstream.script(Reply("One two", fault=Stall(after=1)))
    with nodes[0].client().open("smart", stream=True):
        refused = ask(nodes[-1])
    assert (refused.status_code, refused.headers["retry-after"]) == (429, "2")


def bounds(body):
    return read_bounds(json.dumps(body, separators=(",", ":")).encode())


@pytest.mark.parametrize(
    "body",
    [
        {"previous_response_id": "resp_1"},
        {"conversation": {"id": "conv_1"}},
        {"prompt": {"id": "pmpt_1"}},
        {"cachedContent": "cachedContents/1"},
        {"web_search_options": {}},
        {"input": [{"type": "item_reference", "id": "msg_1"}]},
        {"input": [{"id": "msg_1"}]},
        {"messages": [{"role": "assistant", "audio": {"id": "audio_1"}}]},
        {"messages": [{"content": [{"type": "document", "source": {"type": "url", "url": "https://a.invalid"}}]}]},
        {"messages": [{"content": [{"type": "something_new"}]}]},
        {"contents": [{"parts": [{"fileData": {"fileUri": "files/1"}}]}]},
        {"contents": [{"parts": [{"file_data": {"type": "text", "file_uri": "files/1"}}]}]},
        {"tools": [{"type": "web_search"}]},
        {"tools": [{"googleSearch": {}}]},
    ],
)
def test_what_a_provider_adds_to_a_prompt_is_noticed(body):
    assert not bounds(body).is_all_text


@pytest.mark.parametrize(
    ("model", "fields", "cost"),
    [
        ("openai/gpt-4o-mini", {"models": ["openai/o1-pro"]}, 0.4),
        ("openai/gpt-4o-mini", {"models": ["not/listed"]}, 0.9),
        ("own", {"n_predict": 100_000}, 0.1),
        ("own", {"n_predict": -1}, 0.1),
        ("own", {"max_tokens": 10_000, "best_of": 10}, 0.1),
        ("own", {"tools": [{"type": "web_search"}]}, 0.4),
    ],
)
def test_a_request_that_lets_the_provider_do_more_overshoots_once_at_most(gateway, upstream, model, fields, cost):
    own = {"input_price": 1, "output_price": 1, "context_window": 100_000}
    gateway.configure(
        connections=[connection("a", upstream, provider="openrouter", models={"own": own})],
        keys=[{"name": "tests", "secret": KEY, "budget_usd": 1}],
    )
    choice = {"index": 0, "message": {"role": "assistant", "content": "Low."}, "finish_reason": "stop"}
    upstream.enforce(None)
    upstream.script(Raw({"choices": [choice], "usage": {"prompt_tokens": 1, "cost": cost}}, wait=0.2))
    client = gateway.client()
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda _: client.post(f"a/{model}", **{"max_tokens": 1000} | fields), range(16)))
    assert 1 <= round(sum(row.cost_usd for row in gateway.log()), 6) < 1 + cost


def test_a_reply_whose_usage_is_all_zeros_is_charged_by_estimate(gateway, upstream):
    gateway.configure(
        connections=[connection("a", upstream, models={"m": {"input_price": 1, "output_price": 1}})],
        keys=[{"name": "tests", "secret": KEY}],
    )
    upstream.script(Reply("Low tide.", usage=Usage(0, 0)))
    gateway.client().say("a/m", "word " * 4000)
    [row] = gateway.log()
    assert (row.estimated, row.cost_usd) == (True, pytest.approx(0.005, rel=0.1))


def test_tools_and_words_about_media_are_only_text():
    schema = {"type": "object", "properties": {"image": {"description": "A path.", "type": "string"}}}
    tools = [{"name": "look", "input_schema": schema}, {"functionDeclarations": []}]
    assert bounds({"tools": tools, "messages": [{"content": '{"type":"image","fileData":{"a":1}}'}]}).is_all_text


FIELDS = st.sampled_from(["max_tokens", "n", "generationConfig", "maxOutputTokens", "tools", "speed", "type", "input"])
LEAVES = (
    st.none() | st.integers(-5, 2**70) | st.floats(allow_nan=False, allow_infinity=False) | st.text("9²a", max_size=4)
)
VALUES = st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(FIELDS, inner), max_leaves=8)


@given(st.dictionaries(FIELDS, VALUES))
def test_the_bounds_of_any_body_can_be_read(body):
    found = bounds(body)
    assert found.choices >= 1
    assert (found.max_output_tokens or 1) >= 1
