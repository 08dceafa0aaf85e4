"""Sends each request to its handler, and runs the node for as long as the server does."""

import logging
from collections.abc import Awaitable, Callable
from typing import Any

from gateway.edge.client import Client, Receive, Scope, Send
from gateway.edge.routes import view_for
from gateway.node import Node

# Each of the stock handler's thread hops costs more CPU than a whole proxied request.
_STOCK_PATHS = ("/admin", "/api", "/static/", "/metrics", "/favicon.ico")
logger = logging.getLogger(__name__)


class Application:
    node: Node

    def __init__(self, stock: Callable[..., Awaitable[Any]], make_node: Callable[[], Node] = Node) -> None:
        self._stock, self._make_node = stock, make_node

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._live(receive, send)
        path = scope["path"]
        if path == "/" or path.startswith(_STOCK_PATHS):
            await self._stock(scope, receive, send)
            return None
        client = Client(scope, receive, send, self.node)
        view, arguments = view_for(path)
        return await client.serve(view(client, **arguments))

    async def _live(self, receive: Receive, send: Send) -> None:
        await receive()
        try:
            self.node = self._make_node()
            await self.node.start()
        except Exception as error:
            logger.debug("The node did not start.", exc_info=True)
            return await send({"type": "lifespan.startup.failed", "message": str(error)})
        await send({"type": "lifespan.startup.complete"})
        await receive()
        await self.node.stop()
        return await send({"type": "lifespan.shutdown.complete"})
