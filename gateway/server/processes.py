"""Which processes a node runs, and the order in which they start and stop."""

import signal
import socket
import tempfile
import threading
from collections.abc import Callable

from django.conf import settings

from gateway.server.children import Child

CELERY_STOP_SECONDS = 2
WEB_STOP_SECONDS = 30  # after the grace period; a serving process gives up by itself sooner


def run_node(listener: socket.socket, workers: int, *, with_celery: bool, on_ready: Callable[[], None]) -> None:
    celery = Child("celery")

    def ready() -> None:
        on_ready()
        if with_celery:
            celery.start()

    try:
        if workers == 1:
            _serve_here(listener, ready)
        else:
            _serve_in_children(listener, workers, ready)
    finally:
        celery.signal()
        celery.wait(CELERY_STOP_SECONDS)


def _serve_here(listener: socket.socket, on_ready: Callable[[], None]) -> None:
    from gateway.server.web import WebServer  # a process that only supervises has no use for it

    WebServer(on_ready).run([listener])


def _serve_in_children(listener: socket.socket, workers: int, on_ready: Callable[[], None]) -> None:
    with tempfile.TemporaryDirectory(prefix="turnout-metrics-") as metrics:
        env = {"PROMETHEUS_MULTIPROC_DIR": metrics}
        children = [Child("web", descriptors=[listener.fileno()], env=env) for _ in range(workers)]
        stopping = threading.Event()

        def stop(number: int, _: object) -> None:
            stopping.set()
            for child in children:
                child.signal(number)

        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, stop)
        for child in children:
            child.start()
        on_ready()  # callers wait in the socket's queue until a child takes them
        stopping.wait()
        listener.close()
        for child in children:
            child.wait(settings.DRAIN_SECONDS + WEB_STOP_SECONDS)
        if any(child.failed_to_stop for child in children):
            raise SystemExit(1)
