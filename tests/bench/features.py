"""What each feature costs: limits, Redis, fallback, reask, validation, embeddings and images."""

import shutil

from tests.bench import report
from tests.bench.report import Goal
from tests.bench.requests import PROTOCOLS
from tests.bench.servers import redis
from tests.bench.turnout import turnout

_SECONDS = 1.5
_ROWS = {
    "plain-key": "`small`, with a key that has no limits",
    "small": "`small`, with rate limits and a budget",
    "fallback": "`small`, falling over each time (context too long)",
    "first-target-down": "`small`, while the first target answers 503",
    "reask": "An invalid structured reply, then a reask",
    "embeddings-base64": "16 embeddings of 1,536 dimensions, as base64",
    "embeddings-float": "16 embeddings of 1,536 dimensions, as numbers",
    **{f"image-{upstream}": f"A 5 MB image, Chat to {upstream.title()}" for upstream in PROTOCOLS},
}


def suite(run):
    report.heading("Features")
    with turnout(run.upstream_url) as server:
        costs = {label: run.measure(server, name, _SECONDS, warm_up=8) for name, label in _ROWS.items()}
        # A small difference between two figures: they take turns, so that drift falls on both alike.
        rounds = [[run.measure(server, name, 0.7) for name in ("long-reply", "validated-reply")] for _ in range(3)]
    rounds.sort(key=_added_ms)
    costs["A 100 KB reply"], costs["A 100 KB reply, validated against a schema"] = median = rounds[1]
    if shutil.which("redis-server"):
        costs["`small`, with rate limits and a budget on Redis (its CPU included)"] = _on_redis(run)
    else:
        report.paragraph("Limits on Redis were not measured: `redis-server` is not installed.")
    report.table(["Workload", *report.COST_COLUMNS], [[name, *report.cost_cells(cost)] for name, cost in costs.items()])
    report.goals(Goal("CPU added by validating a 100 KB reply", _added_ms(median), 1, unit=" ms"))


def _added_ms(costs):
    plain, validated = costs
    return validated.cpu_ms - plain.cpu_ms


def _on_redis(run):
    with redis() as store, turnout(run.upstream_url, REDIS_URL=f"redis://127.0.0.1:{store.port}/0") as server:
        return run.measure(server, "small", _SECONDS, helpers=[store], warm_up=64)
