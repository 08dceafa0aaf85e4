"""All 16 pairs of client and upstream protocol, whole and streamed, on an agent's conversation at three sizes."""

import itertools

from tests.bench import report
from tests.bench.report import Figure
from tests.bench.turnout import turnout
from tests.bench.workloads import MODES, PAIRS, SIZES

_CASES = list(itertools.product(MODES, SIZES))
_SECONDS = {"1KB": 0.5, "200KB": 0.5, "2MB": 1.5}  # long enough for a few dozen requests


def suite(run):
    report.heading("Protocol pairs")
    with turnout(run.upstream_url) as server:
        cpu_ms = {case: _measure_pairs(run, server, *case) for case in _CASES}
    report.paragraph("CPU per request in ms, with 8 callers. A stream is 100 chunks, 2 ms apart.")
    report.table(
        ["Client to upstream", *(f"{size} {mode}" for mode, size in _CASES)],
        [[_label(pair), *(cpu_ms[case][pair] for case in _CASES)] for pair in PAIRS],
    )
    report.figures(
        *(_spread(f"{size} {mode}", cpu_ms[mode, size]) for mode, size in _CASES),
        *(_growth(mode, cpu_ms[mode, "200KB"], cpu_ms[mode, "2MB"]) for mode in MODES),
    )


def _measure_pairs(run, server, mode, size):
    return {pair: run.measure(server, "-".join([*pair, size, mode]), _SECONDS[size]).cpu_ms for pair in PAIRS}


def _spread(case, cpu_ms):
    slowest = max(PAIRS, key=cpu_ms.get)
    fastest = min((pair for pair in PAIRS if pair[0] != pair[1]), key=cpu_ms.get)
    name = f"{case}: slowest pair ({_label(slowest)}) against fastest translated ({_label(fastest)})"
    return Figure(name, cpu_ms[slowest] / cpu_ms[fastest], "x")


def _growth(mode, smaller, larger):
    growth, pair = max((larger[pair] / smaller[pair], pair) for pair in PAIRS)
    return Figure(f"Ten times the input, {mode}: 2MB against 200KB, worst pair ({_label(pair)})", growth, "x")


def _label(pair):
    return " to ".join(protocol.title() for protocol in pair)
