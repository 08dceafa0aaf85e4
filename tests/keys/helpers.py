import secrets
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from evidence.records import AttemptRecord, RequestRecord
from providers.wire import events
from tests.support.gateway import KEY, SkippingClock, connection
from tests.support.upstream import Reply, Usage, wait_until

NOON = 1_900_065_600.25  # 2030-03-18 12:00 UTC
CENT_A_TOKEN = {"input_price": 0, "output_price": 10_000}


class StillClock(SkippingClock):
    def now(self):
        return NOON + self.skipped


def costing(cents, **options):
    return Reply("Low tide.", usage=Usage(input=10, output=cents), **options)


def configure(nodes, upstream, price=CENT_A_TOKEN, max_wait=0, **limits):
    """The combo `smart` tries a/m and then b/m. Only the model `m` has a price."""
    nodes[0].configure(
        connections=[connection(name, upstream, models={"m": price}) for name in "ab"],
        combos=[{"name": "smart", "targets": ["a/m", "b/m"], "retries": 0, "max_wait": max_wait}],
        keys=[{"name": "tests", "secret": KEY, **limits}],
    )
    for node in nodes[1:]:
        node.sync()


def ask(node, **fields):
    return node.client().post("smart", **fields)


def statuses(nodes, count, **fields):
    """Of requests sent one after another, to each node in turn."""
    found = []
    for turn in range(count):
        node = nodes[turn % len(nodes)]
        found.append(ask(node, **fields).status_code)
        node.logged()
    return found


@contextmanager
def burst(nodes, upstream, count, cents):
    """Requests at once, each costing its limit. Gives the refusals, while the others are held at the upstream."""
    gate, before = threading.Event(), len(upstream.requests)
    upstream.script(costing(cents, wait=gate))
    with ThreadPoolExecutor(count) as pool:
        sent = [pool.submit(ask, nodes[turn % len(nodes)], max_tokens=cents) for turn in range(count)]
        try:
            wait_until(lambda: sum(each.done() for each in sent) + len(upstream.requests) - before == count, 20)
            yield [each.result() for each in sent if each.done()]
        finally:
            gate.set()
    for node in nodes:
        node.logged()


def attempt(target="a/m", cost_usd=0.25, usage=None, **fields):
    usage = events.Usage(input=10, output=5) if usage is None else usage
    return AttemptRecord(target, "first", "answered", 0, 1, usage=usage, cost_usd=cost_usd, **fields)


def record(**fields):
    usual = {"started_at": time.time(), "key": "ci", "model": "smart", "target": "a/m", "attempts": [attempt()]}
    return RequestRecord(request_id=secrets.token_hex(12), endpoint="chat", **usual | fields)
