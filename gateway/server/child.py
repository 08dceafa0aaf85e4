"""A process that `serve` started: `child.py web DESCRIPTOR` or `child.py celery`. It never outlives `serve`."""

import os
import signal
import socket
import sys
import threading
from pathlib import Path

NICENESS = 5


def die_with_parent() -> None:
    """Only the parent holds the other end of this input, so it ends when the parent does, however that happens."""
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)


def run_web(descriptor: str) -> None:
    from gateway.server.web import WebServer

    WebServer().run([socket.socket(fileno=int(descriptor))])


def run_celery() -> None:
    os.nice(NICENESS)  # requests come first
    from gateway.server.worker import run_worker

    run_worker()


if __name__ == "__main__":
    threading.Thread(target=die_with_parent, daemon=True).start()
    if (root := str(Path(__file__).resolve().parents[2])) not in sys.path:
        sys.path.insert(0, root)
    role, *arguments = sys.argv[1:]
    if role == "web":
        run_web(*arguments)
    else:
        run_celery()
