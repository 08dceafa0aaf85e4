"""Whether a process that is capped at 1 GB lives through huge bodies and endless replies, and serves another key."""

import asyncio
import contextlib
import itertools
from collections import Counter
from dataclasses import replace

import aiohttp
import uvloop
from aiohttp import web
from msgspec.json import encode

from tests.bench import report, workloads
from tests.bench.load import checked, drive
from tests.bench.servers import free_port
from tests.bench.turnout import PLAIN_KEY, connection, installation, standard_config

CALLERS, BODY_BYTES, CAP_BYTES, SECONDS = 30, 60 * 10**6, 10**9, 40
_PIECE = 2**18
_KEYS = [f"sk-bench-heavy-{number:02}-0123456789abcdef" for number in range(CALLERS + 1)]
_DELTA = b'data: {"id":"c","object":"chat.completion.chunk","choices":[{"index":0,"delta":{"content":"%b"}}]}\n\n'
# How each begins, and what it repeats.
_ENDLESS = {
    "words": (b"", _DELTA % b" word" * 500),
    "pages": (b"", _DELTA % (b"x" * 50_000)),
    "json": (b'{"choices":[{"message":{"content":"', b"x" * 50_000),
}
_ANSWER = {"choices": [{"index": 0, "message": {"role": "assistant", "content": "Done."}, "finish_reason": "stop"}]}


def suite(run):
    report.heading("Memory under pressure")
    rows = [_row(run, keys, stalling) for keys in (1, CALLERS) for stalling in (0, CALLERS // 2)]
    columns = ["Keys", "Stalling", "Peak (MB)", "Large: answered", "Large: 503", "Endless replies cut off"]
    report.table([*columns, "Small: answered", "Small: failed", "Small: p50 (ms)", "Small: p99 (ms)"], rows)


def _row(run, keys, stalling):
    report.progress(f"{keys} keys, {stalling} stalling")
    port, small = free_port(), replace(workloads.small(run.seed, key=PLAIN_KEY), callers=4)
    launcher = ["prlimit", f"--as={CAP_BYTES}"]
    with installation() as installed, installed.serve(_config(run.upstream_url, port), launcher) as server:
        server.settle()
        counts, outcome = uvloop.run(_press(server, port, keys, stalling, small, run.scaled(SECONDS)))
        peak = server.peak_memory().serving
    if unexpected := set(counts) - {200, 408, 503, "endless"}:
        raise SystemExit(f"The large requests got {unexpected}.")
    answered = [len(checked(outcome).latencies), outcome.failures.total(), *map(outcome.latency_ms, (0.5, 0.99))]
    return [keys, stalling, peak, counts[200], counts[503], counts["endless"], *answered]


def _config(upstream_url, port):
    config = standard_config(upstream_url)
    names = ["sink", *_ENDLESS]
    config["connections"] += [connection(name, "chat", f"http://127.0.0.1:{port}/{name}", ()) for name in names]
    config["combos"].append({"name": "endless", "targets": [f"{name}/m" for name in _ENDLESS], "delivery": "whole"})
    config["keys"] += [{"name": f"heavy-{number}", "secret": secret} for number, secret in enumerate(_KEYS)]
    return config


async def _press(server, port, keys, stalling, small, seconds):
    """Runs the heavy callers for as long as the small requests go on."""
    counts = Counter()
    body = encode(
        {"model": "sink/m", "max_tokens": 9, "messages": [{"role": "user", "content": "word " * (BODY_BYTES // 5)}]}
    )
    endless = encode({"model": "endless", "stream": True, "messages": [{"role": "user", "content": "Go on."}]})

    async def upload(stalls):
        for at in range(0, len(body) - _PIECE * stalls, _PIECE):
            yield body[at : at + _PIECE]
        if stalls:
            await asyncio.Event().wait()

    async def keep_sending(number):
        # Half are translated, and every second one stalls just before its end.
        path, stalls = ("/v1/messages", "/v1/chat/completions")[number // 2 % 2], bool(stalling and number % 2)
        headers = workloads.headers(_KEYS[number % keys]) | {"content-length": str(len(body))}
        while True:
            async with session.post(path, data=upload(stalls), headers=headers) as response:
                counts[response.status] += 1
                response.close()

    async def keep_asking():
        while True:
            async with session.post(
                "/v1/chat/completions", data=endless, headers=workloads.headers(_KEYS[-1])
            ) as reply:
                await reply.read()
            await asyncio.sleep(0.5)

    async with _upstreams(port, counts), aiohttp.ClientSession(server.url) as session, asyncio.TaskGroup() as group:
        callers = [group.create_task(each) for each in (keep_asking(), *map(keep_sending, range(CALLERS)))]
        outcome = await asyncio.to_thread(drive, server.url, small, seconds=seconds)
        for caller in callers:
            caller.cancel()
    return counts, outcome


@contextlib.asynccontextmanager
async def _upstreams(port, counts):
    async def answer(request):
        with contextlib.suppress(ConnectionError):
            async for _ in request.content.iter_any():
                pass
        if (name := request.match_info["name"]) == "sink":
            return web.json_response(_ANSWER)
        response, (start, repeated) = web.StreamResponse(), _ENDLESS[name]
        with contextlib.suppress(ConnectionError):
            await response.prepare(request)
            for piece in itertools.chain([start + repeated], itertools.repeat(repeated)):
                await response.write(piece)
                await asyncio.sleep(0)
        counts["endless"] += 1
        return response

    application = web.Application()
    application.router.add_post("/{name}/v1/chat/completions", answer)
    runner = web.AppRunner(application, shutdown_timeout=1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    try:
        yield
    finally:
        await runner.cleanup()
