"""One serving process: uvicorn, with a drain before it stops."""

import asyncio
import gc
import logging
import socket
import time
from collections.abc import Callable
from types import FrameType

import uvicorn
from django.conf import settings

from gateway.asgi import application
from gateway.edge.http import HttpProtocol
from gateway.server.listener import BACKLOG

# Longer than the 60 s for which load balancers keep an idle connection, so that they are the ones to close it.
IDLE_CONNECTION_SECONDS = 75
LAST_WORDS_SECONDS = 1
# Requests make few cycles, so the default of 700 allocations mostly collects nothing.
COLLECT_AFTER_ALLOCATIONS = 20_000
logger = logging.getLogger(__name__)


class WebServer(uvicorn.Server):
    def __init__(self, on_ready: Callable[[], None] = lambda: None) -> None:
        config = uvicorn.Config(
            application,
            loop="uvloop",
            http=HttpProtocol,
            ws="none",
            lifespan="on",
            interface="asgi3",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            backlog=BACKLOG,
            timeout_keep_alive=IDLE_CONNECTION_SECONDS,
            timeout_graceful_shutdown=LAST_WORDS_SECONDS,
        )
        super().__init__(config)
        self._on_ready = on_ready
        self._grace_ends = 0.0

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        gc.collect()
        gc.freeze()
        gc.set_threshold(COLLECT_AFTER_ALLOCATIONS)
        self._on_ready()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """A second signal ends the grace period. Unlike uvicorn's own, it never skips writing the log."""
        self._grace_ends = 0.0 if self.should_exit else time.monotonic() + settings.DRAIN_SECONDS
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        application.node.draining = True
        requests = self.server_state.tasks
        if requests:
            logger.warning("Stopping. Open requests (%d) have %g s to finish.", len(requests), settings.DRAIN_SECONDS)
        while requests and time.monotonic() < self._grace_ends:  # noqa: ASYNC110  (a signal can move the deadline)
            await asyncio.sleep(0.05)
        for request in requests:
            request.cancel()
        await super().shutdown(sockets)
