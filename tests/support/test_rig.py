"""The fake upstream against the official SDKs, with no gateway between them."""

import threading

import pytest

from tests.support.clients import PNG, PROTOCOLS, TIDE, Client, ClientError, events, http_client
from tests.support.upstream import (
    Call,
    Cut,
    EndEarly,
    Error,
    Fail,
    Garble,
    Reply,
    Reset,
    Stall,
    Upstream,
    Usage,
    wait_until,
)

CALLS = [Call("tide", {"port": "A"}), Call("tide", {"port": "水"})]
both_forms = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@pytest.fixture
def fake():
    with Upstream() as upstream:
        yield upstream


@pytest.fixture(params=PROTOCOLS)
def direct(request, fake):
    return Client(request.param, fake.url)


@both_forms
def test_a_reasoning_tool_loop_is_read_and_replayed(fake, direct, stream):
    usage = Usage(input=5, output=4, cache_read=3, reasoning=2)
    fake.script(Reply("Let me see.", reasoning="Two ports.", calls=CALLS, usage=usage), "Both are low.")
    chat = direct.conversation("org/m:8b", system="Be brief.", tools=[TIDE], reasoning=True)
    first = chat.say("Tides?", image=PNG, stream=stream)
    assert (first.text, first.reasoning, first.calls) == ("Let me see.", "Two ports.", CALLS)
    assert (first.finish, first.usage, first.model) == ("tool_calls", usage, "org/m:8b")
    second = chat.answer_tools("low", image=PNG, stream=stream)
    assert (second.text, second.finish) == ("Both are low.", "stop")
    assert chat.say("Thanks.", stream=stream).finish == "stop"
    assert [(request.protocol, request.stream) for request in fake.requests] == [(direct.protocol, stream)] * 3


@both_forms
@pytest.mark.parametrize(("text", "finish"), [("", "stop"), ("Half", "length"), ("", "filter")])
def test_each_ending_is_read(fake, direct, stream, text, finish):
    fake.script(Reply(text, finish=finish))
    result = direct.say("a", stream=stream, schema=TIDE.parameters, max_tokens=99, temperature=0)
    assert (result.text, result.finish) == (text, finish)


@both_forms
def test_an_http_error_is_read(fake, direct, stream):
    fake.script(Error(429, "Slow down.", headers={"x-turnout-error": "some_category"}))
    with pytest.raises(ClientError) as caught:
        direct.say("a", stream=stream)
    assert (caught.value.status, caught.value.message, caught.value.category) == (429, "Slow down.", "some_category")


@pytest.mark.parametrize("fault", [Cut(2), Garble(2), Fail(2)], ids=["cut", "garble", "fail"])
def test_a_fault_strikes_after_the_given_pieces(fake, direct, fault):
    fake.script(Reply("One two three", fault=fault))
    with pytest.raises(ClientError) as caught:
        direct.say("a", stream=True)
    assert (caught.value.status, caught.value.partial) == (200, "One two")


def test_an_early_end_has_no_finish(fake, direct):
    fake.script(Reply("One two three", fault=EndEarly(2)))
    result = direct.say("a", stream=True)
    assert (result.text, result.finish) == ("One two", None)


def test_a_reset_has_no_status(fake, direct):
    fake.script(Reset())
    with pytest.raises(ClientError) as caught:
        direct.say("a")
    assert (caught.value.status, fake.abandoned) == (None, 0)


def test_a_stall_ends_when_its_gate_opens_or_the_peer_leaves(fake, direct):
    gate = threading.Event()
    fake.script(Reply("One two", fault=Stall(1, wait=gate)))
    with direct.open("a", stream=True):
        assert fake.in_flight == 1
    wait_until(lambda: (fake.abandoned, fake.in_flight, fake.open_connections) == (1, 0, 0))
    gate.set()
    assert "two" in str(events(direct.post("a", stream=True)))


@pytest.mark.parametrize("protocol", ["responses", "messages", "gemini"])
def test_another_upstream_refuses_the_signature(fake, protocol):
    fake.script(Reply(reasoning="Hm.", calls=CALLS))
    chat = Client(protocol, fake.url).conversation("a", tools=[TIDE], reasoning=True)
    chat.say("Tides?")
    with Upstream() as other:
        chat.sdk = Client(protocol, other.url).sdk
        with pytest.raises(ClientError, match=r"signature|encrypted content"):
            chat.answer_tools("low")


def test_an_unanswered_call_is_refused(fake, direct):
    fake.script(Reply(calls=CALLS))
    chat = direct.conversation("a", tools=[TIDE])
    chat.say("Tides?")
    with pytest.raises(ClientError) as caught:
        chat.say("Never mind.")
    assert (caught.value.status, len(fake.violations)) == (400, 1)


def test_an_unknown_field_is_refused(fake, direct):
    assert direct.post("a", colour="red").status_code == 400
    assert "colour" in fake.violations[0]


@pytest.mark.parametrize(
    ("rules", "roles", "wording"),
    [
        ("gemma3", "system user user", "must alternate"),
        ("qwen3.5", "system system user", "must be at the beginning"),
        ("deepseek", "developer user", "unknown variant"),
        ("mistral", "user assistant system user", "Unexpected role 'system' after role 'assistant'"),
    ],
)
def test_stricter_rules_apply_by_name(fake, rules, roles, wording):
    fake.enforce(rules, model="strict")
    messages = [{"role": role, "content": "Hi"} for role in roles.split()]
    client = Client("chat", fake.url)
    assert client.post("lax", messages=messages).status_code == 200
    assert wording in client.post("strict", messages=messages).text


def test_the_side_endpoints_answer(fake):
    openai, anthropic, gemini = (Client(protocol, fake.url).sdk for protocol in ("chat", "messages", "gemini"))
    assert openai.embeddings.create(model="a", input=["x", "y"]).data[1].embedding == [0.25, -0.5, 1.0]
    assert anthropic.messages.count_tokens(model="a", messages=[{"role": "user", "content": "x"}]).input_tokens == 42
    assert gemini.models.count_tokens(model="a", contents="x").total_tokens == 42
    assert [model.id for model in openai.models.list()] == [model.id for model in anthropic.models.list()] == ["a", "b"]
    assert [model.name for model in gemini.models.list()] == ["models/a", "models/b"]
    assert http_client().get(f"{fake.url}/elsewhere").status_code == 404
