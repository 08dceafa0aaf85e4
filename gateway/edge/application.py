"""The ASGI application: sends each request to its handler, and runs the node for as long as the server does."""

import logging
from collections.abc import Awaitable, Callable
from typing import Any

from gateway.edge import cors
from gateway.edge.paths import find_endpoint
from gateway.edge.request import InferenceRequest, Receive, Scope, Send
from gateway.runtime.node import Node

# These go to Django's own handler. Each of its thread hops costs more CPU than a whole proxied request.
_DJANGO_PATHS = ("/admin", "/api", "/static/", "/metrics", "/favicon.ico")
logger = logging.getLogger(__name__)


class Application:
    node: Node

    def __init__(self, django: Callable[..., Awaitable[Any]], make_node: Callable[[], Node] = Node) -> None:
        self._django, self._make_node = django, make_node

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._run_node(receive, send)
        path = scope["path"]
        if path == "/" or path.startswith(_DJANGO_PATHS):
            await self._django(scope, receive, send)
            return None
        request = InferenceRequest(scope, receive, send, self.node)
        if request.method == "OPTIONS" and "access-control-request-method" in request.headers:
            return await request.serve(cors.preflight(request.headers))
        view, arguments, request.path, request.deployment = find_endpoint(path)
        return await request.serve(view(request, **arguments))

    async def _run_node(self, receive: Receive, send: Send) -> None:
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
