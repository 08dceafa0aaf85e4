"""What ties a request to earlier ones: its conversation's target, its reasoning state, and the response it follows."""

import hashlib
from dataclasses import replace

import msgspec

from combos.routes import Route
from gateway.node import Node
from gateway.snapshot import Key
from providers.attempt import Attempt
from providers.upstream import Upstream
from providers.wire.chat.recall import History
from providers.wire.errors import Category, InvalidRequest, Problem
from providers.wire.json import dumps
from providers.wire.protocol import Outlet, Thoughts
from providers.wire.protocols import CHAT, RESPONSES
from providers.wire.request import Request

_CONVERSATION_HEADERS = (
    "x-conversation-id",
    "x-claude-code-session-id",
    "session-id",
    "session_id",
    "x-session-id",
    "x-session-affinity",
    "conversation_id",
    "thread-id",
)


class _Issued(msgspec.Struct, array_like=True):
    key: str
    connection: str
    upstream_id: str
    tokens: int


class Continuity:
    def __init__(self, node: Node, key: Key) -> None:
        self._node, self._key = node, key
        self.conversation: bytes | None = None
        self.pinned: str | None = None
        self.held_tokens = 0  # of history that the upstream holds, and will bill again
        self._issuer: str | None = None
        self._history: History | None = None
        self._is_stored = False

    async def look_back(self, request: Request, route: Route) -> Request:
        if route.balances and route.settings.sticky:
            await self._find_pin(request, route)
        if request.protocol is RESPONSES:
            self._is_stored = request.body.get("store") is not False
            if previous := request.outline.previous_response:
                return await self._follow(request, previous)
        elif request.protocol is CHAT and any(map(_needs_thoughts, route.upstreams)) and _involves_tools(request):
            return await self._recall_thoughts(request)
        return request

    def obstacle(self, upstream: Upstream) -> Problem | None:
        if self._issuer not in (None, upstream.account.name):
            return Problem(Category.UNSUPPORTED_CONTENT, f"`previous_response_id` is held by {self._issuer}")
        return None

    async def look_ahead(self, attempt: Attempt, outlet: Outlet | None) -> None:
        """Before the reply's end goes out, so that the client's next request finds all this."""
        node, upstream, decoder = self._node, attempt.call.upstream, attempt.decoder
        if self.conversation and self.pinned != upstream.name:
            await node.pins.remember(self.conversation.hex(), upstream.name.encode())
        if self._history and _needs_thoughts(upstream) and (turn := self._history.next_turn(decoder.parts)):
            await node.thoughts.remember(turn[0], dumps(turn[1]))
        if self._is_stored and decoder.id and upstream.account.protocol is RESPONSES:
            issued = _Issued(
                self._key.name, upstream.account.name, decoder.id, decoder.usage.all_input + decoder.usage.all_output
            )
            await node.responses.remember(
                _digest(outlet.public_id(decoder.id) if outlet else decoder.id).hex(), dumps(issued)
            )

    async def _find_pin(self, request: Request, route: Route) -> None:
        named = next((request.headers[name] for name in _CONVERSATION_HEADERS if name in request.headers), None)
        outline = request.outline
        self.conversation = _digest([self._key.name, route.name, named or outline.cache_key or outline.opening])
        [pinned] = await self._node.pins.recall([self.conversation.hex()])
        self.pinned = pinned.decode() if pinned else None

    async def _follow(self, request: Request, previous: str) -> Request:
        [known] = await self._node.responses.recall([_digest(previous).hex()])
        if known is None:
            return request
        issued = msgspec.json.decode(known, type=_Issued)
        if issued.key != self._key.name:
            raise InvalidRequest("`previous_response_id` names a response that this key did not create.")
        self._issuer, self.held_tokens = issued.connection, issued.tokens
        request.body["previous_response_id"] = issued.upstream_id
        return request

    async def _recall_thoughts(self, request: Request) -> Request:
        self._history = history = History.of(self._key.name, request.body["messages"])
        found = zip(history.turns, await self._node.thoughts.recall(list(history.turns.values())), strict=True)
        return replace(
            request, recalled={at: msgspec.json.decode(value, type=Thoughts) for at, value in found if value}
        )


def _involves_tools(request: Request) -> bool:
    return bool(request.body.get("tools")) or any("tool_calls" in message for message in request.body["messages"])


def _needs_thoughts(upstream: Upstream) -> bool:
    return upstream.account.protocol is not CHAT or upstream.quirks.reasoning_content == "require"


def _digest(value: object) -> bytes:
    return hashlib.sha256(dumps(value)).digest()[:20]
