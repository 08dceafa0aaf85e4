"""Reask only appends, shares the one attempt budget, and adds no words of its own."""

from itertools import pairwise

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.replies.helpers import DEPTH, with_schema
from tests.routing.helpers import called, refusal, whys
from tests.support.clients import PROTOCOLS, Usage
from tests.support.upstream import Cut, Error, Reply

GOOD, BAD, WORSE = '{"depth": 3}', '{"depth": 0}', "Three {error_message} metres"
TEMPLATE = "Not {valid}: {output_content}"
QUESTION = ("user", "Depth?")


@pytest.fixture(params=PROTOCOLS)
def route(request, gateway, upstream):
    return lambda *targets, **settings: gateway.route(upstream, targets or ["a/m"], request.param, **settings)


def transcript(request):
    """(role, text) of each message on the wire."""
    body, turns = request.json, []
    for message in body.get("messages") or body.get("input") or body["contents"]:
        content = message.get("content") or message["parts"]
        text = content if isinstance(content, str) else "".join(part["text"] for part in content)
        turns.append((message["role"].replace("model", "assistant"), text))
    return turns


def exchange(output):
    return [("assistant", output), ("user", f"Not {{valid}}: {output}")]


def test_success_on_the_second_try(gateway, upstream, sdk, route):
    route(reask_template=TEMPLATE)
    upstream.script(Reply(WORSE, usage=Usage(10, 5)), Reply(GOOD, usage=Usage(30, 4)))
    result = sdk.say("smart", "Depth?", schema=DEPTH, stream=True)
    assert (result.text, result.usage.total_input, result.usage.total_output) == (GOOD, 30, 4)
    assert [transcript(each) for each in upstream.requests] == [[QUESTION], [QUESTION, *exchange(WORSE)]]
    [row] = gateway.log()
    assert (whys(row), row.input_tokens, row.output_tokens) == (["first", "reask"], 40, 9)
    assert [each["verdict"] for each in row.attempts] == ["invalid_output", "answered"]
    assert not gateway.holds()


def test_when_the_budget_is_used_up_the_last_error_is_returned(gateway, upstream, route):
    route("a/m", "b/other", reask_template=TEMPLATE)
    upstream.script(BAD, WORSE, "{}")
    error = refusal(gateway.client(), "smart", "Depth?", schema=DEPTH)
    assert (error.status, error.body["output_content"]) == (422, "{}")
    assert called(upstream) == ["m"] * 3
    assert transcript(upstream.requests[-1]) == [QUESTION, *exchange(BAD), *exchange(WORSE)]


def test_it_is_off_by_default(gateway, upstream, route):
    route()
    upstream.script(BAD, GOOD)
    assert refusal(gateway.client(), "smart", "Depth?", schema=DEPTH).status == 422
    assert [transcript(each) for each in upstream.requests] == [[QUESTION]]


def test_a_request_may_ask_for_it_with_overrides(gateway, upstream, sdk, route):
    route()
    upstream.script(BAD, BAD, BAD, GOOD)
    overrides = [{"temperature": None}, {"temperature": 0.5}]
    options = {"turnout": {"reask_template": TEMPLATE, "max_attempts": 4, "attempt_overrides": overrides}}
    assert sdk.say("smart", "Depth?", schema=DEPTH, temperature=0.25, extra=options).text == GOOD
    sent = [each.json for each in upstream.requests]
    assert [body.get("generationConfig", body)["temperature"] for body in sent] == [0.25, 0.25, 0.5, 0.5]
    assert not any("turnout" in body for body in sent)
    assert transcript(upstream.requests[-1]) == [QUESTION, *exchange(BAD) * 3]


def test_a_transient_failure_or_a_fallback_between_reasks_appends_nothing(gateway, upstream, route):
    route("a/m", "b/other", reask_template=TEMPLATE, max_attempts=6)
    upstream.script(BAD, Error(500), WORSE, Error(401), GOOD)
    assert gateway.client().say("smart", "Depth?", schema=DEPTH).text == GOOD
    once, twice = [QUESTION, *exchange(BAD)], [QUESTION, *exchange(BAD), *exchange(WORSE)]
    assert [transcript(each) for each in upstream.requests] == [[QUESTION], once, once, twice, twice]
    assert whys(gateway.log()[0]) == ["first", "reask", "transient", "reask", "fallback"]


def test_the_template_gets_the_validators_message_and_a_cut_off_reply_is_asked_again(gateway, upstream):
    gateway.route(upstream, reask_template="{error_message}")
    upstream.script(BAD, Reply('{"dep', finish="length"), GOOD)
    assert gateway.client().say("smart", schema=DEPTH).text == GOOD
    prompts = [text for role, text in transcript(upstream.requests[-1])[1:] if role == "user"]
    assert prompts[0] == '0 is less than the minimum of 1 (at "/depth")'
    assert prompts[1].startswith("The output is not valid JSON")


def test_a_request_cannot_exceed_the_combos_limit(gateway, upstream):
    gateway.route(upstream, max_attempts=2)
    upstream.script(BAD)
    gateway.client().post("smart", turnout={"reask_template": TEMPLATE, "max_attempts": 50}, **with_schema(DEPTH))
    assert len(upstream.requests) == 2


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"attempt_overrides": [{"model": "dearer"}]}, "turnout.attempt_overrides[0]"),
        ({"max_attempts": 0}, "turnout.max_attempts"),
        ({"reask": "Again."}, "reask"),
        ("yes", "turnout"),
    ],
)
def test_bad_options_are_refused(gateway, upstream, options, named):
    gateway.route(upstream)
    reply = gateway.client().post("smart", turnout=options)
    assert reply.status_code == 400
    assert named in reply.json()["error"]["message"]


FAILURES = [BAD, WORSE, Error(500), Error(429), Reply(), Reply(BAD, fault=Cut(1, wait=0)), Reply(reasoning="Hm.")]


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(failures=st.lists(st.sampled_from(FAILURES), max_size=7))
def test_no_sequence_of_failures_alters_a_message_or_puts_two_replies_side_by_side(gateway, upstream, route, failures):
    route("a/m", "b/other", reask_template=TEMPLATE, max_attempts=8)
    upstream.requests.clear()
    upstream.script(*failures, GOOD)
    gateway.client().post("smart", "Depth?", **with_schema(DEPTH))
    transcripts = [transcript(each) for each in upstream.requests]
    assert transcripts[0] == [QUESTION]
    for earlier, later in pairwise(transcripts):
        assert later[: len(earlier)] == earlier
        assert [role for role, _ in later[len(earlier) :]] in ([], ["assistant", "user"])
