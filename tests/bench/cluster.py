"""Two nodes on one PostgreSQL and one Redis: what they share, and what the loss of each part costs."""

import hashlib
import os
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace

from tests.bench import report, workloads
from tests.bench.load import checked, drive
from tests.bench.replies import INPUT_TOKENS
from tests.bench.servers import Server
from tests.bench.turnout import installation, standard_config
from tests.support.clients import Client, http_client
from tests.support.services import Postgres, Redis
from tests.support.upstream import Error, Upstream, wait_until

OUTAGE_SECONDS, CALM_SECONDS = 30, 5
TRIALS = 20
CALLERS = 16  # on each node
PROMPT = "tide " * INPUT_TOKENS  # as long as the upstream says that it is
RATE_LIMIT, BUDGET_REQUESTS = 100, 20
TOKEN = "madeupstafftoken"
_ADD_TOKEN = """INSERT INTO gateway_stafftoken (user_id, secret_hash, hint, created_at)
SELECT id, %s, '', now() FROM auth_user RETURNING id"""


@dataclass
class Cluster:
    nodes: list[Server]
    postgres: Postgres
    redis: Redis
    database: str

    def row(self, query, *values):
        with self.postgres.connect(self.database) as database:
            return database.execute(query, values).fetchone()

    def totals(self, key):
        """Log rows, then the requests and the spend in the daily totals."""
        [logged] = self.row("SELECT count(*) FROM evidence_requestlog WHERE key = %s", key)
        return logged, *self.row("SELECT sum(requests), sum(cost_usd) FROM evidence_dailyusage WHERE key = %s", key)

    def status(self, node, model, key):
        return Client("chat", self.nodes[node].url, _secret(key)).post(model, PROMPT, max_tokens=100).status_code


def suite(run):
    report.heading("Two nodes")
    with ExitStack() as stack:
        postgres, redis, scripted = (stack.enter_context(each) for each in (Postgres(), Redis(), Upstream()))
        database = postgres.new_database()
        installed = stack.enter_context(installation(DATABASE_URL=database, REDIS_URL=redis.url))
        config = _config(run.upstream_url, scripted)
        cluster = Cluster([stack.enter_context(installed.serve(config)) for _ in range(2)], postgres, redis, database)
        cluster.row(_ADD_TOKEN, hashlib.sha256(TOKEN.encode()).hexdigest())
        for node in cluster.nodes:
            node.settle()
        report.figures(
            report.Figure(
                f"A cooldown reaches the other node, slowest of {TRIALS}", _cooldown(cluster, scripted), " s"
            ),
            report.Figure(f"A revocation reaches the other node, slowest of {TRIALS}", _revocation(cluster), " s"),
        )
        _limits(cluster)
        _outages(run, cluster)
        _kill(run, cluster)


def _secret(key):
    return f"sk-bench-{key}-0123456789abcdef0123456789"


def _config(upstream_url, scripted):
    config = standard_config(upstream_url)
    config["connections"] += [
        {"name": f"busy-{trial}", "provider": "custom", "base_url": scripted.base_url()} for trial in range(TRIALS)
    ]
    keys = {f"doomed-{trial}": {} for trial in range(TRIALS)}
    keys |= {"any": {}, "slow": {"requests_per_minute": RATE_LIMIT}, "poor": {"budget_usd": 1}}
    config["keys"] += [{"name": name, "secret": _secret(name), **limits} for name, limits in keys.items()]
    return config


def _seconds_until(cluster, status, model, key):
    started = time.perf_counter()
    wait_until(lambda: cluster.status(1, model, key) == status)
    return time.perf_counter() - started


def _cooldown(cluster, scripted):
    def trial(number):
        scripted.script(Error(429, headers={"retry-after": "600"}), Error(400))
        assert cluster.status(0, f"busy-{number}/m", "any") == 429
        return _seconds_until(cluster, 429, f"busy-{number}/m", "any")

    return max(map(trial, range(TRIALS)))


def _revocation(cluster):
    def trial(number):
        key = f"doomed-{number}"
        assert cluster.status(1, "chat-steady", key) == 200
        _edit_key(cluster, key, revoked=True)
        return _seconds_until(cluster, 401, "chat-steady", key)

    return max(map(trial, range(TRIALS)))


def _edit_key(cluster, name, **changes):
    [number] = cluster.row("SELECT id FROM gateway_clientkey WHERE name = %s", name)
    url, headers = f"{cluster.nodes[0].url}/api/keys/{number}/", {"authorization": f"Bearer {TOKEN}"}
    http_client().patch(url, json=changes, headers=headers).raise_for_status()


def _limits(cluster):
    def burst(key, count):
        with ThreadPoolExecutor(50) as pool:
            return Counter(pool.map(lambda node: cluster.status(node, "chat-steady", key), [0, 1] * (count // 2)))

    limited = burst("slow", 4 * RATE_LIMIT)
    wait_until(lambda: cluster.totals("slow")[0] == limited.total())
    _edit_key(cluster, "poor", budget_usd=(BUDGET_REQUESTS - 0.01) * cluster.totals("slow")[2] / limited[200])
    time.sleep(1)
    budgeted = sum((burst("poor", 50) for _ in range(8)), Counter())
    report.table(
        ["Limit, with 50 callers over both nodes", "Sent", "Answered", "429", "402"],
        [
            [name, statuses.total(), statuses[200], statuses[429], statuses[402]]
            for name, statuses in [
                (f"{RATE_LIMIT} requests a minute", limited),
                (f"A budget that pays for {BUDGET_REQUESTS} requests", budgeted),
            ]
        ],
    )


def _under_load(cluster, workload, seconds, trouble):
    """Drives both nodes while `trouble` is made, and gives each node's outcome."""
    with ThreadPoolExecutor() as pool:
        loads = [pool.submit(drive, node.url, workload, seconds=seconds) for node in cluster.nodes]
        trouble()
        return [load.result() for load in loads]


def _outages(run, cluster):
    outage, calm = run.scaled(OUTAGE_SECONDS), run.scaled(CALM_SECONDS)
    workload = replace(workloads.stream(run.seed), callers=CALLERS)
    checked(drive(cluster.nodes[0].url, workload, requests=1))
    _, _, cost = wait_until(lambda: (totals := cluster.totals("limited"))[0] and totals)
    rows = []
    for service in (cluster.postgres, cluster.redis):

        def stop_for_a_while(service=service):
            time.sleep(calm)
            service.stop()
            time.sleep(outage)
            service.start()

        report.progress(name := f"{type(service).__name__} stopped for {outage:g} s")
        before = cluster.totals("limited")
        outcomes = _under_load(cluster, workload, outage + 3 * calm, stop_for_a_while)
        time.sleep(CALM_SECONDS)
        logged, counted, spent = (now - then for now, then in zip(cluster.totals("limited"), before, strict=True))
        latencies = [latency for outcome in outcomes for latency in outcome.latencies]
        failed = sum(outcome.failures.total() for outcome in outcomes)
        rows.append([name, len(latencies), failed, max(latencies) * 1000, logged, int(counted), spent / cost])
    columns = ["Answered", "Failed", "Slowest (ms)", "Log rows", "Requests in totals", "Spend, in requests"]
    report.table([f"{2 * workload.callers} callers of `stream`, with limits and a budget", *columns], rows)


def _kill(run, cluster):
    """The doomed node's callers send one request each, so that none is counted for calling a node that is gone."""
    doomed, survivor = cluster.nodes
    workload = replace(workloads.small(run.seed, "chat-slow", stream=True), callers=CALLERS)
    with ThreadPoolExecutor() as pool:
        lost = pool.submit(drive, doomed.url, workload, requests=CALLERS)
        kept = pool.submit(drive, survivor.url, workloads.stream(run.seed), seconds=CALM_SECONDS)
        time.sleep(CALM_SECONDS / 2)
        os.kill(doomed.pid, signal.SIGKILL)
    outcomes = {f"Killed, with {CALLERS} streams open": lost.result(), "The other, under `stream`": kept.result()}
    report.table(
        ["Node", "Answered", "Failed"],
        [[name, len(outcome.latencies), outcome.failures.total()] for name, outcome in outcomes.items()],
    )
