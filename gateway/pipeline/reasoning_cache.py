"""Keeps a model's reasoning between tool turns for Chat clients, whose protocol has no place to carry it."""

from dataclasses import replace

import msgspec

from combos.routes import Route
from gateway.runtime.ttl_store import TTLStore
from providers.attempt import Attempt
from providers.upstream import Upstream
from providers.wire.chat.reasoning_history import History
from providers.wire.json import dumps
from providers.wire.protocol import TurnReasoning
from providers.wire.protocols import CHAT
from providers.wire.request import Request


class ReasoningCache:
    def __init__(self, store: TTLStore, key: str, request: Request) -> None:
        self._store, self._key, self._history = store, key, History.of(key, request.body["messages"])

    @staticmethod
    def applies_to(request: Request, route: Route) -> bool:
        # Repair may move a request to any of an upstream's alternatives.
        if request.protocol is not CHAT or not any(
            upstream.alternatives or _needs_reasoning_back(upstream) for upstream in route.upstreams
        ):
            return False
        return bool(request.body.get("tools")) or any("tool_calls" in message for message in request.body["messages"])

    async def load(self, request: Request) -> Request:
        """The request, with the reasoning of its earlier tool turns."""
        turns = self._history.turns
        found = zip(turns, await self._store.read(list(turns.values())), strict=True)
        cached = {at: msgspec.json.decode(value, type=TurnReasoning) for at, value in found if value}
        return replace(request, cached_reasoning=cached)

    async def save(self, attempt: Attempt) -> None:
        upstream, parts = attempt.call.upstream, attempt.decoder.parts
        if _needs_reasoning_back(upstream) and (turn := self._history.next_turn(parts, upstream.issuer)):
            await self._store.write(turn[0], dumps(turn[1]), self._key)


def _needs_reasoning_back(upstream: Upstream) -> bool:
    return upstream.account.protocol is not CHAT or upstream.quirks.reasoning_content == "require"
