"""One serving process: uvicorn, with a drain before it stops."""

import asyncio
import gc
import logging
import os
import signal
import socket
import threading
import time
from collections.abc import Callable
from types import FrameType

import uvicorn
from django.conf import settings
from django.db import connection

from gateway.asgi import application
from gateway.edge.http_protocol import HttpProtocol
from gateway.server.listener import BACKLOG
from providers.wire.errors import Category, Problem

# Longer than the 60 s for which load balancers keep an idle connection, so that they are the ones to close it.
IDLE_CONNECTION_SECONDS = 75
LAST_WORDS_SECONDS = 0.5
FLUSH_SECONDS = 20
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
        )
        super().__init__(config)
        if connection.vendor == "postgresql":
            from gateway.server.pool import use_pool  # a gateway on SQLite should not pay for the import

            use_pool()
        self._on_ready = on_ready
        self._grace_ends = 0.0

    def run(self, sockets: list[socket.socket] | None = None) -> None:
        super().run(sockets)
        if application.node.ledger.log.lost_at_close:
            raise SystemExit(1)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        gc.collect()
        gc.freeze()
        self._on_ready()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Starts the grace period. A second Ctrl-C ends it, but not a second SIGTERM, which systemd may send."""
        if not self.should_exit:
            self._grace_ends = time.monotonic() + settings.DRAIN_SECONDS
        elif sig == signal.SIGINT:
            self._grace_ends = 0.0
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await self._drain()
        await self._cut_off()
        last_resort = threading.Timer(FLUSH_SECONDS, _give_up)
        last_resort.daemon = True
        last_resort.start()
        await self.lifespan.shutdown()

    async def _drain(self) -> None:
        """Listens until the requests that were open have ended, so that a load balancer can see the 503 on /ready."""
        application.node.draining = True
        if requests := set(self.server_state.tasks):
            logger.warning("Stopping. Open requests (%d) have %g s to finish.", len(requests), settings.DRAIN_SECONDS)
        await self._within_grace(lambda: all(request.done() for request in requests))
        for server in self.servers:
            server.close()
        for caller in list(self.server_state.connections):
            caller.shutdown()  # at once if it is idle, else after its reply
        await self._within_grace(lambda: not (self.server_state.connections or self.server_state.tasks))

    async def _within_grace(self, is_over: Callable[[], bool]) -> None:
        while not is_over() and time.monotonic() < self._grace_ends:  # noqa: ASYNC110  (a signal moves the deadline)
            await asyncio.sleep(0.02)

    async def _cut_off(self) -> None:
        if requests := set(self.server_state.tasks):
            logger.warning("Cutting off the requests (%d) that are still open.", len(requests))
            logging.getLogger("uvicorn.error").addFilter(_is_no_cancellation)
            reason = Problem(Category.UNAVAILABLE, "The gateway is shutting down. Send the request again.")
            for request in requests:
                request.cancel(reason)
            await asyncio.wait(requests, timeout=LAST_WORDS_SECONDS)
        if self.server_state.tasks:  # their callers are not reading
            for caller in list(self.server_state.connections):
                caller.transport.abort()
            await asyncio.wait(self.server_state.tasks, timeout=LAST_WORDS_SECONDS)


def _is_no_cancellation(record: logging.LogRecord) -> bool:
    return not record.exc_info or record.exc_info[0] is not asyncio.CancelledError


def _give_up() -> None:
    logger.error("The database has not answered in %d s. Stopping without it.", FLUSH_SECONDS)
    os._exit(1)
