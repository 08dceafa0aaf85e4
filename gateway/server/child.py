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


def main(role: str, descriptor: str = "") -> None:
    if role == "celery":
        os.nice(NICENESS)  # requests come first
    from gateway.server.imports import set_up_lean

    set_up_lean()
    if role == "celery":
        from gateway.server.worker import run_worker

        run_worker()
    else:
        from gateway.server.web import WebServer

        WebServer().run([socket.socket(fileno=int(descriptor))])


if __name__ == "__main__":
    threading.Thread(target=die_with_parent, daemon=True).start()
    if (root := str(Path(__file__).resolve().parents[2])) not in sys.path:
        sys.path.insert(0, root)
    main(*sys.argv[1:])
