"""Two nodes on one PostgreSQL, which allows 20 connections, and one Redis."""

import asyncio
import itertools
import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import aiohttp
import httpx2
import pytest

from gateway.server.pool import SIZE
from tests.deployment.helpers import COST, PRICED, ask, staff_headers
from tests.support.clients import TIDE, Client, http_client
from tests.support.gateway import connection
from tests.support.process import GatewayProcess
from tests.support.upstream import Call, Error, Reply, Stall, Upstream, wait_until

KEYS = {name: {} for name in ("any", "a", "b", "steady", "doomed")}
KEYS |= {"slow": {"requests_per_minute": 5}, "poor": {"budget_usd": 5.5 * COST}, "unmetered": {"budget_usd": None}}
LIMITS = {"requests_per_minute": 10**6, "budget_usd": 10**6}


def secret(name):
    return f"tk-made-up-for-tests-{name}-0123456789"


class Cluster:
    def __init__(self, folder, postgres, redis, upstream):
        self.postgres, self.upstream, self.database = postgres, upstream, postgres.new_database()
        env = {"DATABASE_URL": self.database, "REDIS_URL": redis.url, "TURNOUT_SECRET_KEY": "made-up-and-shared"}
        config = {
            "connections": [
                *(connection(name, upstream, models=PRICED) for name in ("a", "busy")),
                connection("thinker", upstream, "messages"),
            ],
            "keys": [{"name": name, "secret": secret(name), **LIMITS, **own} for name, own in KEYS.items()],
        }
        self.nodes = [GatewayProcess(folder / name, config, env=env) for name in ("one", "two")]

    def row(self, query, *values):
        with self.postgres.connect(self.database) as database:
            return database.execute(query, values).fetchone()

    def totals(self, key):
        """Requests in the log, requests in the totals, and the spend in requests' worth."""
        [logged] = self.row("SELECT count(*) FROM evidence_requestlog WHERE key = %s", key)
        counted, spent = self.row("SELECT sum(requests), sum(cost_usd) FROM evidence_dailyusage WHERE key = %s", key)
        return logged, counted, round((spent or 0) / COST, 3)


@pytest.fixture(scope="module")
def started(tmp_path_factory, postgres, redis):
    with Upstream() as upstream, ExitStack() as stack:
        cluster = Cluster(tmp_path_factory.mktemp("cluster"), postgres, redis, upstream)
        for node in cluster.nodes:
            stack.callback(node.start(wait=False).close)
        for node in cluster.nodes:
            node.wait_ready()
        cluster.staff = staff_headers(cluster.nodes[0])
        yield cluster


@pytest.fixture
def cluster(started):
    started.upstream.script("Low tide.")
    yield started
    assert not started.upstream.violations


@contextmanager
def steady_load(nodes, key):
    """Gives the count of each status, which grows until the block ends."""
    statuses, over = Counter(), threading.Event()

    def call():
        for node in itertools.islice(itertools.cycle(nodes), 10_000):
            statuses[ask(node, key=key).status_code] += 1
            if over.wait(0.005):
                return

    with ThreadPoolExecutor(1) as pool:
        caller = pool.submit(call)
        try:
            yield statuses
        finally:
            over.set()
        caller.result()


def wait_for_more(statuses, count=40):
    goal = statuses.total() + count
    wait_until(lambda: statuses.total() >= goal, timeout=30)


def test_nodes_that_start_together_set_the_database_up_once(cluster):
    output = "".join(node.output for node in cluster.nodes)
    assert (output.count("Created user admin"), output.count("Created key slow")) == (1, 1)


def test_a_cooldown_on_one_node_holds_on_the_other(cluster):
    one, two = cluster.nodes
    cluster.upstream.script(Error(429, headers={"retry-after": "600"}), Error(400))  # which moves no hold
    assert ask(one, "busy/m", secret("any")).status_code == 429
    wait_until(lambda: ask(two, "busy/m", secret("any")).status_code == 429)


def test_a_key_revoked_on_one_node_is_refused_on_the_other(cluster):
    one, two = cluster.nodes
    assert ask(two, key=secret("doomed")).status_code == 200
    [number] = cluster.row("SELECT id FROM gateway_clientkey WHERE name = 'doomed'")
    http_client().patch(
        f"{one.url}/api/keys/{number}/", json={"revoked": True}, headers=cluster.staff
    ).raise_for_status()
    wait_until(lambda: ask(two, key=secret("doomed")).status_code == 401)


def test_a_rate_limit_holds_across_nodes(cluster):
    assert [ask(node, key=secret("slow")).status_code for node in cluster.nodes * 4] == [200] * 5 + [429] * 3


def test_a_budget_holds_across_nodes(cluster):
    with ThreadPoolExecutor(10) as pool:
        statuses = list(pool.map(lambda node: ask(node, key=secret("poor")).status_code, cluster.nodes * 5))

    def is_spent():
        statuses.extend(ask(node, key=secret("poor")).status_code for node in cluster.nodes)
        return statuses[-2:] == [402, 402]

    wait_until(is_spent)
    assert statuses.count(200) == 6


def test_reasoning_state_follows_a_conversation_to_another_node(cluster):
    cluster.upstream.script(Reply(reasoning="Look it up.", calls=[Call("tide", {"port": "A"})]), "It is low.")
    one, two = (Client("chat", node.url, secret("unmetered")) for node in cluster.nodes)
    options = {"tools": [{"type": "function", "function": {"name": "tide", "parameters": TIDE.parameters}}]}
    options |= {"reasoning_effort": "low"}
    calls = one.post("thinker/m", **options).json()["choices"][0]["message"]["tool_calls"]
    bare = [{field: call[field] for field in ("id", "type", "function")} for call in calls]
    history = [
        {"role": "user", "content": "Hello?"},
        {"role": "assistant", "tool_calls": bare},
        {"role": "tool", "tool_call_id": calls[0]["id"], "content": "low"},
    ]
    assert two.post("thinker/m", messages=history, **options).status_code == 200
    thought = cluster.upstream.requests[-1].json["messages"][1]["content"][0]
    assert thought["signature"] == cluster.upstream.signature("Look it up.")


def test_killing_a_node_fails_only_its_own_requests(cluster):
    gate = threading.Event()
    cluster.upstream.script(Reply("One two three", fault=Stall(after=1, wait=gate)))
    one, two = (Client("chat", node.url, secret("any")) for node in cluster.nodes)
    with one.open("a/m", stream=True) as lost, two.open("a/m", stream=True) as kept:
        cluster.nodes[0].stop(signal.SIGKILL)
        cluster.nodes[0].start(wait=False)
        gate.set()
        assert kept.read().endswith(b"data: [DONE]\n\n")
        with pytest.raises(httpx2.TransportError):
            lost.read()
    assert two.post("a/m").status_code == 200
    cluster.nodes[0].wait_ready()


def test_outages_fail_no_request_and_lose_no_spend(cluster, postgres, redis):
    with steady_load(cluster.nodes, secret("steady")) as statuses:
        for service in (postgres, redis):
            wait_for_more(statuses)
            service.stop()
            wait_for_more(statuses, 100)
            service.start()
        wait_for_more(statuses)
    assert set(statuses) == {200}
    wait_until(lambda: cluster.totals("steady") == (statuses[200],) * 3, timeout=30)


def test_open_streams_blocked_totals_and_a_busy_api_stay_within_the_pool(cluster):
    """One node meets two keys in one order and the other in the reverse, while the rows of their totals are locked."""
    (one, two), upstream, gate = cluster.nodes, cluster.upstream, threading.Event()
    callers = [Client("chat", node.url, secret(key)) for node, key in [(one, "a"), (two, "b"), (one, "b"), (two, "a")]]

    async def status(call):
        async with call as response:
            await response.read()
            return response.status

    async def crowd(calls):
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            return set(await asyncio.gather(*map(status, calls(session))))

    def streams(session):
        return [session.post(**caller.request("a/m", stream=True)) for caller in callers * 50]

    def pages(session):
        return [session.get(f"{node.url}/api/usage/", headers=cluster.staff) for node in cluster.nodes * 30]

    assert {caller.post("a/m").status_code for caller in callers} == {200}
    wait_until(lambda: cluster.totals("a") == cluster.totals("b") == (2, 2, 2))
    upstream.script(Reply("One two three", fault=Stall(after=1, wait=gate)))
    with ThreadPoolExecutor(1) as pool, cluster.postgres.connect(cluster.database) as blocker, blocker.transaction():
        try:
            blocker.execute("SELECT 1 FROM evidence_dailyusage FOR UPDATE")
            streaming = pool.submit(asyncio.run, crowd(streams))
            wait_until(lambda: upstream.in_flight == 200, timeout=30)
            upstream.script("Low tide.")
            assert {caller.post("a/m").status_code for caller in callers} == {200}
            wait_until(lambda: cluster.row("SELECT count(*) FROM pg_locks WHERE NOT granted") == (2,))
            assert asyncio.run(crowd(pages)) == {200}
            [connections] = cluster.row("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'turnout'")
            assert connections <= 2 * SIZE
        finally:
            gate.set()
        assert streaming.result() == {200}
    wait_until(lambda: cluster.totals("a") == cluster.totals("b") == (104, 104, 104), timeout=30)
    assert "deadlock" not in cluster.postgres.output
    assert "too many clients" not in cluster.postgres.output
