"""DRF views with an async dispatch. Nothing here touches the database or leaves the event loop."""

from collections.abc import Callable
from typing import Any

from rest_framework.request import Request
from rest_framework.views import APIView

from gateway.edge.auth import ClientKeyAuthentication
from gateway.edge.body import parse_body
from gateway.edge.client import Client
from gateway.edge.exchange import Exchange, as_problem
from gateway.edge.incoming import Incoming
from gateway.edge.reply import Reply, header, new_request_id
from gateway.snapshot import Key
from providers.wire.errors import Category, Problem
from providers.wire.gemini import ArrayOutlet
from providers.wire.json import Json, Shape, view
from providers.wire.protocol import Protocol
from providers.wire.protocols import CHAT, GEMINI, MESSAGES


class LeanView(APIView):
    """Leaves out DRF's negotiation, parsers and renderers: there is one format, and bytes are relayed as they are."""

    authentication_classes: Any = (ClientKeyAuthentication,)
    permission_classes = ()
    schema = None
    protocol: Protocol | None = None  # for errors; by default, whichever the caller's headers suggest
    client: Client

    @classmethod
    def as_view(cls, **options: Any) -> Callable[..., Any]:  # type: ignore[override]
        return lambda client, **arguments: cls(**options).dispatch(client, **arguments)

    async def dispatch(self, client: Client, **arguments: str) -> Reply:  # type: ignore[override]
        self.client, self.request_id = client, new_request_id()
        request = Request(client, authenticators=self.get_authenticators(), negotiator=self)  # type: ignore[arg-type]
        del request.parser_context  # it refers back to the request, and would leave all this to the collector
        reply: Reply
        try:
            method = "get" if client.method == "HEAD" else str(client.method).lower()
            handler = getattr(self, method, None) if method in ("get", "post") else None
            if handler is None:
                raise self.wrong_method()
            self.perform_authentication(request)
            reply = await handler(request, **arguments)
        except Exception as error:
            reply = self.handle_exception(error)
        reply.headers.append(header("x-request-id", self.request_id))
        return reply

    def perform_authentication(self, request: Request) -> None:
        """A caller has a key and no user, so DRF's lazy `request.user` has nothing to find."""
        for authenticator in request.authenticators or ():
            _, request.auth = authenticator.authenticate(request) or (None, None)

    def handle_exception(self, exc: Exception) -> Reply:  # type: ignore[override]
        return Reply.error(as_problem(exc), self.speaks)

    def wrong_method(self) -> Problem:
        allowed = "POST" if hasattr(self, "post") else "GET"
        return Problem(Category.METHOD_NOT_ALLOWED, f"{self.client.path} takes {allowed}, not {self.client.method}.")

    @property
    def speaks(self) -> Protocol:
        if self.protocol:
            return self.protocol
        if "x-goog-api-key" in self.client.fields or self.client.path.startswith("/v1beta/"):
            return GEMINI
        return MESSAGES if "anthropic-version" in self.client.fields else CHAT


class _Addressed(Shape):
    model: str
    stream: bool | None = None


class InferenceView(LeanView):
    """A view whose every request, even a malformed one, leaves a row in the log."""

    endpoint = ""  # for the log; by default, the protocol

    async def post(self, request: Request, **arguments: str) -> Reply:
        key: Key = request.auth  # type: ignore[assignment]
        exchange = Exchange(self.client.node, key, self.speaks, self.client, self.endpoint, self.request_id)
        return await exchange.run(self.respond(exchange, **arguments))

    async def respond(self, exchange: Exchange, **arguments: str) -> Reply:
        raise NotImplementedError

    async def read(self, model: str | None = None, stream: bool = False) -> Incoming:
        """Gemini gives the model and whether to stream in the path, and the others in the body."""
        raw = await self.client.read_body()
        body = await parse_body(raw)
        if model is None:
            addressed = view(body, _Addressed)
            model, stream = addressed.model, bool(addressed.stream)
        return Incoming(model, stream, body, raw, self.client.fields)


class Generate(InferenceView):
    async def respond(self, exchange: Exchange, **arguments: str) -> Reply:
        return await exchange.generate(await self.read())


class GenerateResponse(Generate):
    def wrong_method(self) -> Problem:
        if self.client.method == "GET":  # Codex tries a WebSocket first, and falls back at once only on this status
            return Problem(Category.NO_WEBSOCKET, "WebSockets are not supported. Use POST.")
        return super().wrong_method()


class GenerateContent(InferenceView):
    protocol = GEMINI
    stream = False

    async def respond(self, exchange: Exchange, **arguments: str) -> Reply:
        outlet = None if b"alt=sse" in self.client.query else ArrayOutlet
        return await exchange.generate(await self.read(arguments["model"], self.stream), outlet)


class CountTokens(InferenceView):
    endpoint = "count_tokens"

    async def respond(self, exchange: Exchange, **arguments: str) -> Reply:
        return await exchange.count_tokens(await self.read())


class CountContentTokens(CountTokens):
    protocol = GEMINI

    async def respond(self, exchange: Exchange, **arguments: str) -> Reply:
        incoming = await self.read(arguments["model"])
        for name in ("generateContentRequest", "generate_content_request"):
            if incoming.body.get(name):
                incoming.body = view(incoming.body[name], Json, name)
        return await exchange.count_tokens(incoming)


class Embed(InferenceView):
    endpoint = "embeddings"

    async def respond(self, exchange: Exchange, **arguments: str) -> Reply:
        return await exchange.embed(await self.read())


class Models(LeanView):
    async def get(self, request: Request, model: str | None = None) -> Reply:
        key: Key = request.auth  # type: ignore[assignment]
        snapshot = self.client.node.snapshot
        if model is None:
            return Reply.json(self.speaks.model_list(snapshot.models_for(key)))
        listed = self.speaks.model_list([snapshot.route_for(key, model).name])
        return Reply.json((listed.get("data") or listed["models"])[0])


class Health(LeanView):
    authentication_classes = ()

    async def get(self, request: Request) -> Reply:
        return Reply.json({"status": "ok"})


class Ready(Health):
    """A node serves from its snapshot, so it stays ready while the database or Redis is away."""

    async def get(self, request: Request) -> Reply:
        return Reply.json({"status": "draining"}, 503) if self.client.node.draining else Reply.json({"status": "ready"})


class Unknown(LeanView):
    def wrong_method(self) -> Problem:
        return Problem(
            Category.UNKNOWN_ENDPOINT,
            f"There is no endpoint at {self.client.path[:200]}. The base URL ends in /v1 for OpenAI clients, "
            "and has no path for Anthropic and Gemini clients.",
        )
