"""One connection, combo and key beside a thousand of each: `apply`, `export`, start-up, memory and requests."""

import random

from tests.bench import conversations, report
from tests.bench.load import Workload, measure
from tests.bench.turnout import KEY, LIMITS, connection, installation
from tests.bench.workloads import call

_COUNTS = (1, 1000)


def suite(run):
    report.heading("A large set-up")
    few, many = (_figures(run, count) for count in _COUNTS)
    columns = ["Connections, combos and keys", *(f"{count:,} of each" for count in _COUNTS)]
    report.table(columns, [[name, few[name], many[name]] for name in few])


def _figures(run, count):
    report.progress(f"{count:,} of each")
    with installation() as installed:
        installed.manage("migrate")
        path = installed.write(_config(run.upstream_url, count))
        figures = {
            "`apply`, all new (s)": installed.manage("apply", path),
            "`apply`, nothing changed (s)": installed.manage("apply", path),
            "`export` (s)": installed.manage("export"),
        }
        with installed.serve():  # the first start also makes the administrator
            pass
        with installed.serve() as server:
            server.settle()
            figures["`serve` to ready, already migrated (s)"] = server.seconds_to_ready
            figures["Idle MB (serving / tree)"] = report.megabytes(server.memory())
            cost = measure(server, _spread_over_all(run.seed, count), run.scaled(3))
    return figures | {
        "`small` over all keys and combos: CPU per request (ms)": cost.cpu_ms,
        "`small` over all keys and combos: p99 (ms)": cost.outcome.latency_ms(0.99),
    }


def _config(upstream_url, count):
    def targets(number):
        return [f"link-{each % count}/steady" for each in range(number, number + min(count, 3))]

    numbers = range(count)
    return {
        "connections": [connection(f"link-{number}", "chat", upstream_url, ["steady"]) for number in numbers],
        "combos": [{"name": f"combo-{number}", "targets": targets(number)} for number in numbers],
        "keys": [
            {"name": f"key-{number}", "secret": f"{KEY}{number}", "models": [f"combo-{number}"], **LIMITS}
            for number in numbers
        ],
    }


def _spread_over_all(seed, count):
    rng = random.Random(seed)
    calls = [call(conversations.short(rng), f"combo-{number}", key=f"{KEY}{number}") for number in range(count)]
    return Workload(calls, callers=32)
