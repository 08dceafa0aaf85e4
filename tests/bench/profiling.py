"""One workload against Turnout, under py-spy: the costliest functions, and the stacks for a flame graph."""

import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

from tests.bench import CACHE, report
from tests.bench.turnout import turnout

_SECONDS = 10


def profile(run, name):
    report.heading(f"Profile of `{name}`")
    CACHE.mkdir(parents=True, exist_ok=True)
    stacks = CACHE / f"{name}.folded"
    with turnout(run.upstream_url) as server:
        cost = run.measure(server, name, _SECONDS / 2)
        py_spy = [Path(sys.executable).with_name("py-spy"), "record", "--format", "raw", "--function", "--rate", "250"]
        py_spy.append("--gil")  # or threads that only wait would top the list
        command = [*py_spy, "--pid", str(server.serving_pid), "--output", stacks]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as sampler:
            try:
                run.measure(server, name, _SECONDS)
            finally:
                sampler.send_signal(signal.SIGINT)
    if sampler.returncode:
        raise SystemExit("py-spy could not sample the gateway.")
    report.table(report.COST_COLUMNS, [report.cost_cells(cost)])
    _report_functions(stacks)
    report.paragraph(f"Only time under the GIL is sampled, and after the cost was measured. Stacks: {stacks}")


def _report_functions(stacks):
    own, with_callees = Counter(), Counter()
    for line in stacks.read_text().splitlines():
        stack, _, samples = line.rpartition(" ")
        frames = stack.split(";")
        own[frames[-1]] += int(samples)
        with_callees.update(dict.fromkeys(frames, int(samples)))
    percent = 100 / own.total()
    for ranking in (own, with_callees):
        rows = [[f"`{name}`", own[name] * percent, with_callees[name] * percent] for name, _ in ranking.most_common(40)]
        report.table(["Function", "Own time (%)", "With callees (%)"], rows)
