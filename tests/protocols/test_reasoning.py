"""Reasoning state goes back to its issuer, and to nobody else."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from gateway.models import Remembered
from tests.protocols.helpers import ASK, adjustments, each_client, each_pair, sent, tool_turn, use
from tests.support.clients import PROTOCOLS, TIDE
from tests.support.gateway import KEY, connection
from tests.support.upstream import Call, Error, Reply, Upstream

THOUGHT = "Look it up."
LOOKUP = Reply(reasoning=THOUGHT, calls=[Call("tide", {"port": "A"}, "c1"), Call("tide", {"port": "B"}, "c2")])
TOOLS = [{"type": "function", "function": vars(TIDE)}]
OTHER_KEY = "tk-another-made-up-key-0123456789"


@each_pair
def test_a_tool_turn_goes_on_with_any_other_provider_and_then_returns(gateway, upstream, client, protocol):
    with Upstream() as others:
        gateway.configure(
            connections=[connection("a", upstream, protocol), *(connection(f"b-{p}", others, p) for p in PROTOCOLS)],
            combos=[{"name": p, "targets": ["a/m", f"b-{p}/m"], "retries": 0} for p in PROTOCOLS],
        )
        others.script(Reply(reasoning="Check the wind.", calls=[Call("tide", {"port": "C"})]))
        for fallback in PROTOCOLS:
            upstream.script(LOOKUP, Error(500), "Low.")
            chat = gateway.client(client).conversation(fallback, tools=[TIDE], reasoning=True)
            chat.say(f"Tide at {fallback}?", stream=True)
            assert chat.answer_tools("low").headers["x-turnout-target"] == f"b-{fallback}/m"
            assert upstream.signature(THOUGHT)[4:30].encode() not in others.requests[-1].body
            assert chat.answer_tools("low", stream=True).text == "Low."
            # State in the client's own protocol names no issuer, so only a rejection shows that it is foreign.
            if client == protocol == fallback:
                others.violations.clear()
                upstream.violations.clear()
        assert not others.violations
    assert not gateway.holds()


@each_client("gemini")
def test_a_gemini_signature_returns_beside_the_first_call_and_stays_out_of_ids(gateway, upstream, client):
    use(gateway, upstream, "gemini")
    upstream.script(Reply(reasoning="", calls=[Call("tide"), Call("tide")]), "Low.")
    chat = gateway.client(client).conversation("a/m", tools=[TIDE])
    ids = {call.id for call in chat.say("Tides?", stream=True).calls}
    assert [bool(re.fullmatch(r"[A-Za-z0-9_-]{1,40}", one)) for one in ids] == [True, True]
    chat.answer_tools("low")
    parts = sent(upstream)["contents"][1]["parts"]
    assert [part.get("thoughtSignature") for part in parts] == [upstream.signature(""), None]


def test_calls_that_gemini_did_not_make_get_googles_placeholder(gateway, upstream):
    use(gateway, upstream, "gemini")
    gateway.client().post("a/m", messages=[ASK, *tool_turn("c1")])
    assert sent(upstream)["contents"][1]["parts"][0]["thoughtSignature"] == "skip_thought_signature_validator"


@each_client()
def test_deepseek_gets_its_reasoning_back_though_nobody_asked_it_to_think(gateway, upstream, client):
    upstream.enforce("deepseek")
    use(gateway, upstream, provider="deepseek")
    upstream.script(LOOKUP, Reply(calls=[Call("tide")]), "Low.")
    chat = gateway.client(client).conversation("a/m", tools=[TIDE])
    chat.say("Tides?")
    if client == "chat":
        del chat.history[-1]["reasoning_content"]  # as most Chat clients do
    chat.answer_tools("low")
    chat.answer_tools("low")
    replies = [message for message in sent(upstream)["messages"] if message["role"] == "assistant"]
    assert [message["reasoning_content"] for message in replies] == [THOUGHT, ""]


@each_client("messages")
def test_a_signed_block_without_text_is_restored_in_its_place(gateway, upstream, client):
    use(gateway, upstream, "messages")
    upstream.script(Reply("Looking.", reasoning="", calls=[Call("tide")]), "Low.")
    chat = gateway.client(client).conversation("a/m", tools=[TIDE], reasoning=True)
    chat.say("Tide?", stream=True)
    chat.answer_tools("low")
    blocks = sent(upstream)["messages"][1]["content"]
    assert [block["type"] for block in blocks] == ["thinking", "text", "tool_use"]
    assert blocks[0] == {"type": "thinking", "thinking": "", "signature": upstream.signature("")}


def test_another_model_of_the_same_connection_gets_the_words_without_the_state(gateway, upstream):
    use(gateway, upstream, "messages")
    upstream.script(Reply("Hello.", reasoning=THOUGHT))
    chat = gateway.client("responses").conversation("a/m", reasoning=True)
    chat.say("Hi")
    chat.model = "a/other"
    assert "dropped reasoning that this target did not issue" in adjustments(chat.say("Go on"))
    assert sent(upstream)["messages"][1]["content"] == [{"type": "text", "text": "Hello."}]


class TestTheStoreForChatClients:
    @pytest.fixture(autouse=True)
    def first_turn(self, gateway, upstream):
        keys = [{"name": "tests", "secret": KEY}, {"name": "other", "secret": OTHER_KEY}]
        gateway.configure(connections=[connection("a", upstream, "messages")], keys=keys)
        self.gateway, self.upstream = gateway, upstream
        self.think([ASK], THOUGHT)

    def think(self, messages, thought):
        self.upstream.script(Reply(reasoning=thought, calls=[Call("tide", id="c1")]), "Low.")
        assert self.gateway.client().post("a/m", messages=messages, tools=TOOLS).status_code == 200

    def restored(self, *messages, key=KEY):
        messages = list(messages) or [ASK, *tool_turn("c1")]
        reply = self.gateway.client(key=key).post("a/m", messages=messages, tools=TOOLS, reasoning_effort="low")
        assert reply.status_code == 200
        blocks = [block for message in sent(self.upstream)["messages"] for block in message["content"]]
        return [block["thinking"] for block in blocks if block["type"] == "thinking"]

    def test_it_survives_a_restart(self):
        self.gateway.restart()
        assert self.restored() == [THOUGHT]

    def test_it_is_encrypted_at_rest(self):
        self.gateway.sync()
        row = repr(list(Remembered.objects.values().get().values()))
        assert not any(word in row for word in (THOUGHT, self.upstream.signature(THOUGHT)[4:20], "TG9vayBpdCB1cC"))

    def test_it_keeps_state_for_a_day_and_then_thinking_is_turned_off(self):
        self.gateway.sync()
        now = datetime.now(UTC)
        assert abs(Remembered.objects.get().expires_at - now - timedelta(days=1)) < timedelta(minutes=1)
        Remembered.objects.update(expires_at=now)
        self.gateway.restart()
        assert self.restored() == []
        assert "thinking" not in sent(self.upstream)

    def test_it_gives_nothing_to_another_key_or_conversation(self):
        assert self.restored(key=OTHER_KEY) == []
        assert self.restored({"role": "user", "content": "Wind at A?"}, *tool_turn("c1")) == []
        assert self.restored(ASK, *tool_turn("c2")) == []

    def test_it_tells_repeated_call_ids_apart(self):
        self.think([ASK, *tool_turn("c1")], "Once more.")
        assert self.restored(ASK, *tool_turn("c1"), *tool_turn("c1")) == [THOUGHT, "Once more."]

    def test_it_is_not_misled_by_a_moved_cache_mark(self):
        marked = [{"type": "text", "text": ASK["content"], "cache_control": {"type": "ephemeral"}}]
        assert self.restored(ASK | {"content": marked}, *tool_turn("c1")) == [THOUGHT]
