"""A process that `serve` started: `child.py web DESCRIPTOR` or `child.py celery`. It never outlives `serve`."""

import os
import signal
import socket
import sys
import threading
from pathlib import Path

NICENESS = 5


def die_with_parent() -> None:
    """Kills this process group when standard input closes, which happens when the parent ends in any way."""
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)


def main(role: str, descriptor: str = "") -> None:
    if role == "celery":
        os.nice(NICENESS)  # requests come first
    from gateway.server import set_up_django

    set_up_django()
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
