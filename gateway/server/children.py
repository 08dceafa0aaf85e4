"""Keeps child processes running. `gateway.server.child` is their side."""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 1, 30
# Started by path, so that it is this code that runs, whatever the current folder holds.
_CHILD = [sys.executable, "-P", str(Path(__file__).with_name("child.py"))]
logger = logging.getLogger(__name__)


class Child:
    """A process in a group of its own, started again whenever it dies."""

    def __init__(self, role: str, *, descriptors: Sequence[int] = (), env: Mapping[str, str] | None = None) -> None:
        self._role, self._descriptors, self._env = role, descriptors, os.environ | dict(env or {})
        self._process: subprocess.Popen[bytes] | None = None
        self.failed_to_stop = False  # it was asked to stop, and ended with an error
        self._stopping = threading.Event()
        self._starting = threading.RLock()
        self._keeper = threading.Thread(target=self._keep_running, name=f"turnout-{role}", daemon=True)

    def start(self) -> None:
        self._keeper.start()

    def signal(self, number: int = signal.SIGTERM) -> None:
        """Asks the process to stop, and stops restarting it."""
        with self._starting:
            self._stopping.set()
            if self._process:
                self._process.send_signal(number)

    def wait(self, seconds: float) -> None:
        """Waits for the process to end, and kills it after `seconds`."""
        if self._keeper.is_alive():
            self._keeper.join(seconds)
            self.signal(signal.SIGKILL)
            self._keeper.join()

    def _keep_running(self) -> None:
        pause = FIRST_PAUSE_SECONDS
        while process := self._spawn():
            started = time.monotonic()
            with process:  # its input stays open until it has ended
                status = process.wait()
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)  # whatever it started
            if time.monotonic() - started > LONGEST_PAUSE_SECONDS:
                pause = FIRST_PAUSE_SECONDS
            if self._stopping.is_set():
                self.failed_to_stop = status > 0
            else:
                logger.error("The %s process ended with status %d. It restarts in %d s.", self._role, status, pause)
            self._stopping.wait(pause)
            pause = min(pause * 2, LONGEST_PAUSE_SECONDS)

    def _spawn(self) -> subprocess.Popen[bytes] | None:
        with self._starting:
            if self._stopping.is_set():
                return None
            self._process = subprocess.Popen(
                [*_CHILD, self._role, *map(str, self._descriptors)],
                stdin=subprocess.PIPE,
                env=self._env,
                pass_fds=self._descriptors,
                start_new_session=True,
            )
            return self._process
