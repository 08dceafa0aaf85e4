"""Whether one process holds up: thousands of open streams, a long run, and huge requests under a memory cap."""

import random
import time
from dataclasses import replace

import aiohttp
import uvloop

from tests.bench import conversations, report, workloads
from tests.bench.load import Workload, checked, drive
from tests.bench.report import Figure
from tests.bench.turnout import turnout

_GIGABYTE = 10**9


def suite(run):
    report.heading("Endurance")
    report.figures(*_open_streams(run), *_long_run(run), *_under_a_memory_cap(run))


def _open_streams(run):
    count = 200 if run.quick else 2000
    report.progress(f"{count:,} open streams")
    # Each stream outlasts the ramp, so that all are open at once.
    combo, ramp = ("chat-steady", 0) if run.quick else ("chat-slow", 5)
    workload = replace(workloads.small(run.seed, combo, stream=True), callers=count, ramp=ramp)
    with turnout(run.upstream_url) as server:
        outcome = drive(server.url, workload, requests=count)
        peak = server.peak_memory()
    for cause, times in outcome.failures.most_common(3):
        report.paragraph(f"{times:,} of the open streams failed with `{cause}`")
    return [
        Figure(f"{count:,} streams: failures", outcome.failures.total()),
        Figure(f"{count:,} streams: not open at the same time", count - outcome.most_open_replies),
        Figure(f"{count:,} streams: peak memory of the serving process", peak.serving, " MB"),
    ]


def _long_run(run):
    step = 500 if run.quick else 20_000
    workload, memory = _mixture(run.seed), {}
    with turnout(run.upstream_url) as server:
        for sent in range(step, 10 * step + 1, step):
            report.progress(f"{sent:,} requests")
            checked(drive(server.url, workload, requests=step))
            memory[f"{sent:,}"] = server.memory().serving
    report.table(["After requests", *memory], [["Serving process (MB)", *memory.values()]])
    first, *later = memory.values()
    name = f"Memory growth from request {step:,} to {10 * step:,}"
    return [Figure(name, (max(later) / first - 1) * 100, "%")]


def _mixture(seed):
    """`small`, with every pair of protocols among it, whole and streamed."""
    calls = workloads.small(seed).calls * 8
    for mode in workloads.MODES:
        calls += [workloads.pair(seed, *pair, 1000, mode).calls[0] for pair in workloads.PAIRS]
    random.Random(seed).shuffle(calls)
    return Workload(calls, callers=32)


def _under_a_memory_cap(run):
    report.progress("under a memory cap")
    history = conversations.agent(random.Random(run.seed), 10_000_000)
    large = Workload([workloads.call(history, "chat-steady", "messages")], callers=1)
    nested = b'{"model": "chat-steady", "messages": ' + b"[" * 100_000 + b"]" * 100_000 + b"}"
    with turnout(run.upstream_url, launcher=["prlimit", f"--as={_GIGABYTE}"]) as server:
        refusals = {
            "a 1 GB body": _refusal(server, 413, _gigabyte(), {"content-length": str(_GIGABYTE)}),
            "a 1 GB body of undeclared length": _refusal(server, 413, _gigabyte()),
            "100,000 levels of nesting": _refusal(server, 400, nested),
        }
        served = checked(drive(server.url, large, requests=1))
        peak = server.peak_memory()
    report.paragraph(
        f"With its address space capped at 1 GB, the gateway served a 10 MB request, Messages to Chat, in "
        f"{report.figure(served.latency_ms(1))} ms. With the refusals below, it peaked at {peak.serving:,.0f} MB."
    )
    return [Figure(f"Capped at 1 GB: refusing {what}", seconds, " s") for what, seconds in refusals.items()]


async def _gigabyte():
    megabyte = b"a" * 10**6
    yield b'{"model": "chat-steady", "messages": [{"role": "user", "content": "'.ljust(len(megabyte), b"a")
    for _ in range(_GIGABYTE // len(megabyte) - 1):
        yield megabyte


def _refusal(server, status, body, headers=None):
    """The seconds until the gateway refuses `body` with `status`."""

    async def post():
        sent = workloads.headers() | (headers or {})
        async with aiohttp.request("POST", f"{server.url}/v1/chat/completions", data=body, headers=sent) as response:
            if response.status != status:
                raise SystemExit(f"Expected status {status}, and got {response.status}: {await response.text():.300}")
            return time.perf_counter() - started

    started = time.perf_counter()
    return uvloop.run(post())
