"""One key cannot push another out of what a process remembers."""

import asyncio
import random

from evidence.log.names import Names
from gateway.runtime.ttl_store import TTLStore
from tests.support.clients import TIDE
from tests.support.gateway import KEY, SkippingClock, connection
from tests.support.upstream import Call, Reply

OTHER_KEY = "tk-another-made-up-key-0123456789"


def test_a_flood_of_tool_turns_leaves_another_keys_reasoning_also_after_a_restart(gateway, upstream, monkeypatch):
    monkeypatch.setattr("gateway.runtime.node.MIB", 2**10)
    gateway.restart()
    keys = [{"name": "flood", "secret": KEY}, {"name": "quiet", "secret": OTHER_KEY}]
    gateway.configure(connections=[connection("a", upstream, "gemini")], keys=keys)
    upstream.script(Reply(reasoning="Look it up.", calls=[Call("tide")]))
    quiet = gateway.client(key=OTHER_KEY).conversation("a/m", tools=[TIDE])
    quiet.say("Tides?")
    for _ in range(2):
        upstream.script(Reply(reasoning="Think. " * 500, calls=[Call("tide")]))
        for turn in range(15):
            gateway.client().say("a/m", f"Turn {turn} of {len(upstream.requests)}", tools=[TIDE])
        gateway.restart()
    quiet.sdk = gateway.client(key=OTHER_KEY).sdk
    quiet.answer_tools("low")
    assert upstream.signature("Look it up.").encode() in upstream.requests[-1].body


def test_a_flood_of_model_names_leaves_another_keys_totals_their_own_name():
    names = Names(50, 5)
    assert [names.bounded(f"a/{number}", "flood", works=True) for number in range(99)][49:51] == ["a/49", "a/*"]
    assert names.bounded("a/m", "quiet", works=True) == "a/m"


def test_a_key_within_an_equal_share_loses_nothing_and_the_store_keeps_its_bound():
    async def play(chance):
        clock, kept = SkippingClock(), {}
        store = TTLStore("test", 1000, 40_000, clock, None, durable=True)
        for number in range(1000):
            clock.advance(0.1)
            if chance.random() < 0.1:  # at most 10 entries of 900 bytes, where a share is 10,000
                name = f"quiet{chance.randrange(10)}"
                kept[name] = chance.randbytes(chance.randrange(1, 500))
                await store.write(name, kept[name], "quiet")
            else:
                await store.write(str(number), bytes(chance.choice([10, 3000, 39_000, 50_000])), chance.choice("abc"))
            assert await store.read(list(kept)) == list(kept.values())
        assert sum(map(len, filter(None, await store.read([str(number) for number in range(1000)])))) < 40_000
        clock.advance(1000)
        assert not any(await store.read(list(kept)))
        await store.write("all", bytes(39_000), "a")
        assert (await store.read(["all"]), list(store.unsaved)) == ([bytes(39_000)], ["test:all"])

    for seed in range(5):
        asyncio.run(play(random.Random(seed)))
