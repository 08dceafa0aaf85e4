import random

import pytest

from tests.routing.helpers import called
from tests.support.gateway import KEY, connection
from tests.support.upstream import Call, Reply

RATES = {"worst": 0.3, "middling": 0.1, "best": 0.02}
TOOLS = [{"type": "function", "function": {"name": "tide", "parameters": {"type": "object", "required": ["port"]}}}]
OTHER = "tk-made-up-other-key-0123456789"


@pytest.fixture
def hosts(gateway, upstream):
    def configure(rates, **settings):
        chance = random.Random(1)
        combo = {"name": "smart", "strategy": "most_reliable", "targets": [f"a/{name}" for name in rates], **settings}
        keys = [{"name": "tests", "secret": KEY}, {"name": "other", "secret": OTHER}]
        gateway.configure(connections=[connection("a", upstream)], combos=[combo], keys=keys)
        gateway.node.router.chance.seed(1)

        def answer(request):
            arguments = {} if chance.random() < rates[request.model] else {"port": "A"}
            return Reply(calls=[Call("tide", arguments)]) if request.json.get("tools") else "Low."

        upstream.script(answer)
        return gateway.client()

    return configure


@pytest.mark.parametrize("sticky", [False, True])
def test_traffic_settles_on_the_best_host(hosts, upstream, sticky):
    sdk = hosts(RATES, sticky=sticky)
    replies = [sdk.post("smart", tools=TOOLS, stream=bool(at % 2)).text for at in range(300)]
    assert sum("port" not in reply for reply in replies) < 15
    assert called(upstream)[-100:].count("best") > 75


def test_bad_calls_steer_only_that_key_and_that_kind_of_request(gateway, hosts, upstream):
    sdk = hosts({"first": 1, "second": 0}, sticky=False)
    for _ in range(2):
        sdk.post("smart", tools=TOOLS)
    sdk.post("smart")
    gateway.client(key=OTHER).post("smart", tools=TOOLS)
    assert called(upstream) == ["first", "second", "first", "first"]


def test_a_host_that_has_recovered_is_explored(hosts, upstream):
    rates = {"first": 1, "second": 0}
    sdk = hosts(rates, sticky=False)
    sdk.post("smart", tools=TOOLS)
    rates["first"] = 0
    for _ in range(300):
        sdk.post("smart", tools=TOOLS)
    assert 1 < called(upstream).count("first") < 20


def test_a_bad_record_fades(gateway, hosts, upstream):
    rates = {"first": 1, "second": 0}
    sdk = hosts(rates, sticky=False)
    sdk.post("smart", tools=TOOLS)
    gateway.clock.advance(4 * 3600)
    rates["second"] = 1
    for _ in range(2):
        sdk.post("smart", tools=TOOLS)
    assert called(upstream) == ["first", "second", "first"]
