import asyncio
import json
import math
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from combos.checks.schema_cost import fan_out
from tests.replies.helpers import DEPTH, with_schema
from tests.routing.helpers import both_ways, called, refusal
from tests.support.clients import PROTOCOLS, TIDE, Call
from tests.support.upstream import Raw, Reply, wait_until


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_reply_is_held_to_the_clients_schema(gateway, upstream, sdk, protocol):
    gateway.route(upstream, ["a/m", "b/other"], protocol)
    upstream.script('{"depth": 3}', '{"depth": 0}')
    assert json.loads(sdk.say("smart", schema=DEPTH).text) == {"depth": 3}
    assert '"depth"' in upstream.requests[0].body.decode()

    error = refusal(sdk, schema=DEPTH)
    assert (error.status, error.category) == (422, "structured_output_invalid")
    assert error.body["output_content"] == '{"depth": 0}'
    assert '"/depth"' in error.body["error_message"]
    assert error.body["response_schema"]["required"] == ["depth"]
    assert (error.body["finish_reason"], error.body["usage"]["total_tokens"]) == ("stop", 18)
    assert called(upstream) == ["m", "m"]
    assert not gateway.holds()


def test_on_a_live_stream_the_error_takes_the_terminals_place(gateway, upstream, sdk):
    gateway.route(upstream)
    upstream.script('{"parameters": {"depth": "secret words"}}')
    error = refusal(sdk, schema=DEPTH, stream=True)
    assert (error.status, error.partial) == (200, error.body["output_content"])
    [row] = gateway.log()
    assert (row.status, row.verdict, row.output_tokens) == (422, "invalid_output", 7)
    assert "secret words" not in f"{row.message} {row.attempts}"


@both_ways
@pytest.mark.parametrize(
    "answer",
    [Reply("Let me look.", calls=[Call("tide")]), Reply("No.", finish="filter"), Reply('{"dep', finish="length")],
    ids=["tool call", "filtered", "token limit"],
)
def test_these_are_not_validated(gateway, upstream, answer, stream):
    gateway.route(upstream)
    upstream.script(answer)
    assert gateway.client().say("smart", schema=DEPTH, tools=[TIDE], stream=stream).text == answer.text


def test_a_refusal_is_not_validated_and_every_choice_is(gateway, upstream):
    gateway.route(upstream)

    def choices(*messages):
        return Raw(
            {"choices": [{"index": at, "message": each, "finish_reason": "stop"} for at, each in enumerate(messages)]}
        )

    upstream.script(choices({"refusal": "No."}), choices({"content": '{"depth": 1}'}, {"content": "{}"}))
    assert gateway.client().post("smart", **with_schema(DEPTH)).status_code == 200
    assert gateway.client().post("smart", n=2, **with_schema(DEPTH)).json()["error"]["output_content"] == "{}"


def test_json_mode_must_parse(gateway, upstream):
    gateway.route(upstream)
    upstream.script("[1]", "Here it is: ```json\n[1]\n```")
    replies = [
        gateway.client().post("smart", "JSON, please.", response_format={"type": "json_object"}) for _ in range(2)
    ]
    assert [reply.status_code for reply in replies] == [200, 422]


def test_geminis_dialect_is_normalised_first(gateway, upstream):
    gateway.route(upstream, protocol="gemini")
    schema = {"type": "ARRAY", "min_items": 2, "items": {"type": "INTEGER", "nullable": True}}
    config = {"responseMimeType": "application/json", "responseSchema": schema}
    upstream.script("[1, null]", "[1]")
    assert [gateway.client("gemini").post("smart", generationConfig=config).status_code for _ in range(2)] == [200, 422]


def test_a_schema_that_does_not_compile_is_refused_and_no_reference_is_fetched(gateway, upstream, tmp_path):
    gateway.route(upstream)
    (tmp_path / "schema.json").write_text("{}")
    references = [f"{upstream.url}/schema.json", (tmp_path / "schema.json").as_uri(), "#/$defs/missing"]
    for schema in [{"type": "whole number"}, {"pattern": "("}, *({"$ref": each} for each in references)]:
        reply = gateway.client().post("smart", **with_schema(schema))
        assert reply.status_code == 400
        assert reply.json()["error"]["message"].startswith("The response schema cannot be used")
    assert not upstream.requests


def test_patterns_and_recursion_are_enforced_too(gateway, upstream):
    gateway.route(upstream)
    schema = {"properties": {"code": {"pattern": "^[A-Z]{3}$"}, "next": {"$ref": "#"}}}
    upstream.script('{"next": {"code": "ABC"}}', '{"next": {"code": "abc"}}')
    assert gateway.client().post("smart", **with_schema(schema)).status_code == 200
    assert '"/next/code"' in gateway.client().post("smart", **with_schema(schema)).json()["error"]["error_message"]


def test_a_costly_schema_stalls_no_other_request(gateway, upstream):
    gateway.route(upstream)
    doubling = {f"s{at}": {"anyOf": [{"$ref": f"#/$defs/s{at + 1}"}] * 2} for at in range(60)}
    schema = {"$defs": doubling | {"s60": {"type": "string"}}, "$ref": "#/$defs/s0"}
    upstream.script("1")
    with ThreadPoolExecutor() as pool:
        costly = pool.submit(gateway.client().post, "smart", **with_schema(schema))
        wait_until(lambda: upstream.requests)
        assert gateway.client().post("smart", **with_schema({"type": "integer"})).status_code == 200
        assert not costly.done()
    assert costly.result().status_code == 400
    assert "limit" in costly.result().json()["error"]["message"]
    assert not gateway.holds()


def test_one_keys_costly_schemas_leave_workers_for_another(gateway):
    doubling = {f"s{at}": {"anyOf": [{"$ref": f"#/$defs/s{at + 1}"}] * 2} for at in range(60)}
    costly = json.dumps({"$defs": doubling | {"s60": {"type": "string"}}, "$ref": "#/$defs/s0"}).encode()
    workers = gateway.node.schemas.workers

    async def ended_before_the_other_keys_check():
        flood = [asyncio.create_task(workers.check(costly, "1", "ann")) for _ in range(20)]
        await asyncio.sleep(0)
        await workers.check(b"{}", "1", "bob")
        ended = sum(task.done() for task in flood)
        for task in flood:
            task.cancel()
        await asyncio.gather(*flood, return_exceptions=True)
        return ended

    assert gateway.run(ended_before_the_other_keys_check()) <= 2


@pytest.mark.parametrize(
    ("pattern", "bounded"),
    [
        ("^ord-[0-9]{4}$", True),
        ("^(a+)+$", True),
        ("^(?=a)(a+)+$", False),
        (r"(a*)*\1b", False),
        ("(a{99}){99}", False),
    ],
)
def test_only_a_pattern_of_bounded_cost_is_run_in_the_serving_process(pattern, bounded):
    assert (fan_out({"items": {"pattern": pattern}}) < math.inf) == bounded


def test_costly_patterns_are_compiled_by_a_worker_that_is_not_kept(gateway, upstream):
    gateway.route(upstream)
    upstream.script("{}")
    schema = {"properties": {f"a{at}": {"pattern": ".{99}" * 39 + str(at)} for at in range(16)}}
    assert fan_out(schema) == math.inf
    assert gateway.client().post("smart", **with_schema({"uniqueItems": True})).status_code == 200
    [worker] = [child for child in psutil.Process().children() if "schema_validator" in str(child.cmdline())]
    gateway.run(gateway.node.schemas.workers.check(json.dumps(schema).encode(), f'"{"x" * 2**20}"', "tests"))
    wait_until(lambda: not worker.is_running())
