import signal
import threading
from contextlib import ExitStack, suppress

import psutil

from tests.deployment.helpers import ask, config_for, from_sqlite, readiness
from tests.support.clients import PROTOCOLS, Client
from tests.support.gateway import KEY
from tests.support.process import GatewayProcess
from tests.support.upstream import Reply, Stall, wait_until


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_sigterm_lets_a_stream_finish_and_logs_it(home, upstream):
    gate = threading.Event()
    upstream.script(Reply("One two three", fault=Stall(after=1, wait=gate)))
    with GatewayProcess(home, config_for(upstream)) as node:
        with Client("chat", node.url, KEY).open("a/m", stream=True) as stream:
            node.process.terminate()
            wait_until(lambda: readiness(node) == 503)
            node.process.terminate()
            assert readiness(node) == 503
            gate.set()
            assert stream.read().endswith(b"data: [DONE]\n\n")
        assert node.process.wait(10) == 0
    assert from_sqlite(home, "SELECT status FROM evidence_requestlog") == [(200,)]


def test_streams_that_outlast_the_grace_period_get_an_error_and_blame_no_provider(home, upstream):
    upstream.script(Reply("One two three", fault=Stall(after=1)))
    with GatewayProcess(home, config_for(upstream), env={"TURNOUT_DRAIN_SECONDS": "0.1"}) as node, ExitStack() as stack:
        streams = [stack.enter_context(Client(each, node.url, KEY).open("a/m", stream=True)) for each in PROTOCOLS]
        assert node.stop() == 0
        assert all(b"The gateway is shutting down" in stream.read() for stream in streams)
        assert "Traceback" not in node.output
    assert from_sqlite(home, "SELECT error, estimated FROM evidence_requestlog") == [("provider_unavailable", 1)] * 4
    assert not from_sqlite(home, "SELECT 1 FROM providers_cooldown UNION SELECT 1 FROM providers_lockout")


def test_children_are_replaced_when_they_die_and_do_not_outlive_a_killed_node(home, upstream, redis):
    options = {"env": {"REDIS_URL": redis.url}, "args": ["--workers", 2], "worker": True}
    with GatewayProcess(home, config_for(upstream), **options) as node:
        first = psutil.Process(node.pid).children()
        assert len(first) == 3
        for child in first:
            child.kill()
        assert ask(node).status_code == 200  # it waits in the socket's queue
        wait_until(lambda: len(set(psutil.Process(node.pid).children()) - set(first)) == 3)
        second = psutil.Process(node.pid).children(recursive=True)
        node.stop(signal.SIGKILL)
        wait_until(lambda: not any(map(is_alive, second)))
