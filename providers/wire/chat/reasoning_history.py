"""Chat has no field for reasoning state, so the gateway keeps it. These are the keys it is kept under."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from providers.wire.conversation import Part, Reasoning, Text, ToolCall
from providers.wire.json import Json, dumps, without
from providers.wire.protocol import TurnReasoning


@dataclass(frozen=True)
class History:
    """The cache keys of a conversation's tool turns. Call ids repeat, so a key also covers the owner and the past."""

    turns: dict[int, str]  # the key of each assistant message that has tool calls, by its index
    _digest: bytes

    @classmethod
    def of(cls, owner: str, messages: Sequence[Json]) -> "History":
        digest, turns = hashlib.sha256(dumps(owner)), {}
        for index, message in enumerate(messages):
            call_ids = [call.get("id") for call in message.get("tool_calls") or ()]
            if call_ids:
                turns[index] = _key(digest.digest(), call_ids[0])
            digest.update(dumps((message["role"], _words(message.get("content")), call_ids)))
        return cls(turns, digest.digest())

    def next_turn(self, reply: Sequence[Part], issuer: str) -> tuple[str, TurnReasoning] | None:
        """What to keep of the reply to this history, if anything."""
        calls = [part for part in reply if type(part) is ToolCall]
        slots: list[list[Reasoning]] = [[] for _ in range(len(calls) + 1)]
        waiting: list[Reasoning] = []
        calls_seen, text_seen = 0, False
        for part in reply:
            if type(part) is Reasoning:
                waiting.append(part)
            elif type(part) is ToolCall:
                calls_seen += 1
                slots[calls_seen], waiting = waiting, []
            elif type(part) is Text and not (text_seen or calls_seen):
                slots[0], waiting, text_seen = waiting, [], True
        slots[0] += waiting
        if any(type(part) is Text and part.commentary for part in reply):
            slots[0].append(Reasoning("", issuer, {"phase": "commentary"}))
        if not calls or not any(slots):
            return None
        return _key(self._digest, calls[0].id), tuple(map(tuple, slots))


def _key(digest: bytes, call_id: object) -> str:
    return hashlib.sha256(digest + dumps(call_id)).hexdigest()[:48]


def _words(content: str | list[Json] | None) -> object:
    """A message's content without its form. Clients move cache marks, and switch between string and list to do so."""
    if not isinstance(content, list):
        return content or ""
    if len(content) == 1 and content[0].get("type") == "text":
        return content[0].get("text")
    return [without(part, "cache_control", "prompt_cache_breakpoint") for part in content]
