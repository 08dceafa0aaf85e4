"""Rejections that a quirk cures."""

import pytest

from tests.routing.helpers import whys
from tests.support.clients import TIDE, Call
from tests.support.fake.exchange import Signer
from tests.support.gateway import connection
from tests.support.upstream import Error, Reply

SYSTEM, USER, ASSISTANT = ({"role": role, "content": role.upper()} for role in ("system", "user", "assistant"))
LATE_SYSTEM = [SYSTEM, USER, ASSISTANT, SYSTEM, USER]


def roles(request):
    return [message["role"] for message in request.json["messages"]]


@pytest.fixture
def template(gateway, upstream):
    def use(name, **quirks):
        upstream.enforce(name)
        gateway.configure(connections=[connection("a", upstream, quirks=quirks)])

    yield use
    upstream.violations.clear()


@pytest.mark.parametrize("name", ["gemma3", "qwen3.5"])
def test_a_template_error_is_cured_and_remembered_for_an_hour(gateway, upstream, template, name):
    template(name)

    def attempts():
        reply = gateway.client().post("a/m", messages=LATE_SYSTEM)
        assert reply.status_code == 200
        return int(reply.headers["x-turnout-attempts"])

    assert [attempts(), attempts()] == [2, 1]
    assert roles(upstream.requests[-1]) == ["system", "user", "assistant", "user"]
    assert upstream.requests[-1].json["messages"][-1]["content"] == "SYSTEM\nUSER"
    assert gateway.log()[0].attempts[1].items() >= {"why": "repair", "cure": "late_system: as_user"}.items()
    gateway.clock.advance(3601)
    assert attempts() == 2
    assert not gateway.holds()


def test_repair_never_overrides_the_operator(gateway, upstream, template):
    template("qwen3.5", late_system="keep")
    reply = gateway.client().post("a/m", messages=LATE_SYSTEM)
    assert reply.status_code == 400
    assert "System message must be at the beginning" in reply.json()["error"]["message"]
    assert len(upstream.requests) == 1


def test_a_cure_that_would_change_nothing_is_not_tried(gateway, upstream):
    gateway.route(upstream)
    upstream.script(Error(500, "Jinja Exception: Conversation roles must alternate user/assistant"))
    assert gateway.client().post("smart").status_code == 400
    assert len(upstream.requests) == 1


def test_cures_add_up_and_draw_on_the_one_budget(gateway, upstream):
    def strict(request):
        if "max_tokens" in request.json:
            return Error(
                400, "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead."
            )
        if "top_p" in request.json:
            return Error(400, "Unsupported parameter: 'top_p' is not supported with this model.")
        if "temperature" in request.json:
            return Error(400, "Unsupported value: 'temperature' does not support 0.5 with this model.")
        return "Fine."

    upstream.script(strict)
    gateway.route(upstream, max_attempts=3)
    assert gateway.client("messages").post("smart", top_p=0.9, temperature=0.5).status_code == 400
    gateway.route(upstream)
    for _ in range(2):
        reply = gateway.client("messages").post("smart", top_p=0.9, temperature=0.5)
        assert reply.headers["x-turnout-adjusted"] == "dropped top_p; dropped temperature"
    assert upstream.requests[-1].json["max_completion_tokens"] == 256
    # A rejected value is about one request, so it is offered again; a rejected field is not.
    assert [whys(row).count("repair") for row in gateway.log()] == [2, 3, 1]


def test_a_value_out_of_range_is_the_clients_to_fix(gateway, upstream):
    gateway.route(upstream)
    upstream.script(Error(400, "Invalid 'temperature': decimal below minimum value. Expected a value >= 0."))
    assert gateway.client().post("smart", temperature=0.5).status_code == 400
    assert len(upstream.requests) == 1


def test_a_tool_id_of_the_wrong_shape_is_rewritten(gateway, upstream, template):
    template("mistral")
    call = {"id": "call_first_01", "type": "function", "function": {"name": "tide", "arguments": "{}"}}
    turn = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": call["id"], "content": "low"}]
    assert gateway.client().post("a/m", messages=[USER, *turn, USER]).status_code == 200
    assert roles(upstream.requests[-1]) == ["user", "assistant", "tool", "assistant", "user"]
    assert {each.get("cure") for each in gateway.log()[0].attempts} == {
        None,
        "tool_ids: nine",
        "assistant_after_tools: true",
    }


@pytest.mark.parametrize("protocol", ["messages", "responses", "gemini"])
def test_a_foreign_signature_is_removed_for_this_request_only(gateway, upstream, protocol):
    gateway.route(upstream, protocol=protocol)
    upstream.script(Reply(reasoning="Look it up.", calls=[Call("tide", {"port": "A"})]), "Low.")
    chat = gateway.client(protocol).conversation("smart", tools=[TIDE], reasoning=True)
    chat.say("Tide at A?")
    upstream._signer = Signer()  # as another account would be
    assert chat.answer_tools("low").text == "Low."
    assert chat.say("Sure?").headers["x-turnout-attempts"] == "2"
    assert gateway.log()[1].attempts[1]["cure"] == "drop_reasoning_state: true"
    assert not gateway.holds()
    upstream.violations.clear()
