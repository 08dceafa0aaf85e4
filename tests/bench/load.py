"""The load generator: callers that each send a request, check its reply, and send the next."""

import asyncio
import itertools
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import aiohttp
import uvloop

from tests.bench.servers import Memory

_LOG_FLUSH_SECONDS = 0.3


@dataclass(frozen=True)
class Call:
    path: str
    body: bytes
    headers: dict
    read: Callable[[bytes], object]
    expected: object
    expected_headers: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Workload:
    calls: list[Call]  # sent in rotation
    callers: int
    ramp: float = 0  # callers start over this many seconds, since streams in lockstep would share their wake-ups


@dataclass
class Outcome:
    latencies: list[float] = field(default_factory=list)  # of the right replies
    failures: Counter = field(default_factory=Counter)  # of the others, by cause
    open_replies: int = 0
    most_open_replies: int = 0
    seconds: float = 0  # at full load: ramping up and down count half

    def latency_ms(self, quantile):
        return sorted(self.latencies)[int(quantile * (len(self.latencies) - 1))] * 1000


@dataclass(frozen=True)
class Measurement:
    outcome: Outcome
    cpu_ms: float  # for each request
    peak: Memory


class WrongReplies(Exception):
    """A figure means nothing unless every reply behind it was right."""

    def __init__(self, outcome):
        [(cause, _)] = outcome.failures.most_common(1)
        failed = outcome.failures.total()
        super().__init__(f"{failed} of {failed + len(outcome.latencies)} replies were wrong; most often: {cause}")


def measure(server, workload, seconds, helpers=(), warm_up=0):
    """Costs a workload after `warm_up` requests, and one from each caller at least, so that pools are full.

    The CPU time of `helpers`, such as a Redis, is counted in.
    """
    checked(drive(server.url, workload, requests=max(warm_up, workload.callers)))
    server.settle()
    server.reset_peak_memory()
    before = sum(counted.cpu_seconds() for counted in (server, *helpers))
    outcome = checked(drive(server.url, workload, seconds=seconds))
    time.sleep(_LOG_FLUSH_SECONDS)
    spent = sum(counted.cpu_seconds() for counted in (server, *helpers)) - before
    return Measurement(outcome, spent * 1000 / len(outcome.latencies), server.peak_memory())


def checked(outcome):
    if outcome.failures:
        raise WrongReplies(outcome)
    return outcome


def drive(url, workload, *, seconds=600, requests=10**7):
    """Starts requests until either bound is reached, and waits for them all."""
    return uvloop.run(_drive(url, workload, seconds, requests))


async def _drive(url, workload, seconds, requests):
    outcome, started = Outcome(), time.perf_counter()
    calls = itertools.islice(itertools.cycle(workload.calls), requests)

    async def caller(session, delay):
        await asyncio.sleep(delay)
        for call in calls:
            await _send(session, call, outcome)
            if time.perf_counter() - started > seconds:
                break

    connector, timeout = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout(total=120)
    async with aiohttp.ClientSession(url, connector=connector, timeout=timeout) as session:
        delays = (workload.ramp * number / workload.callers for number in range(min(workload.callers, requests)))
        await asyncio.gather(*(caller(session, delay) for delay in delays))
    outcome.seconds = time.perf_counter() - started - workload.ramp
    return outcome


async def _send(session, call, outcome):
    started = time.perf_counter()
    try:
        async with session.post(call.path, data=call.body, headers=call.headers) as response:
            outcome.open_replies += 1
            outcome.most_open_replies = max(outcome.most_open_replies, outcome.open_replies)
            try:
                body = await response.read()
            finally:
                outcome.open_replies -= 1
        latency = time.perf_counter() - started
        _check(call, response, body)
    except (aiohttp.ClientError, TimeoutError, ValueError, LookupError, TypeError) as error:
        outcome.failures[f"{type(error).__name__}: {error}"[:300]] += 1
    else:
        outcome.latencies.append(latency)


def _check(call, response, body):
    if response.status != 200:
        raise ValueError(f"status {response.status}: {body.decode(errors='replace')}")
    for name, value in call.expected_headers.items():
        if response.headers.get(name) != value:
            raise ValueError(f"{name} is {response.headers.get(name)}, not {value}")
    if (content := call.read(body)) != call.expected:
        raise ValueError(f"expected {call.expected!r:.40}, got {content!r:.80}")
