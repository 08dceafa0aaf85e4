"""Thought signatures. Gemini puts one beside a part, and wants it back beside that same part."""

from collections import defaultdict, deque
from typing import Literal

from providers.wire.json import Json

# Gemini 3 refuses a step whose first call has no signature. This is Google's stand-in for calls that it did not make.
PLACEHOLDER = "skip_thought_signature_validator"

Bearer = Literal["call", "text", "thought", "media", "nothing"]


def as_state(signature: str, bearer: Bearer) -> Json:
    """A signature as reasoning state. It notes the kind of part, as Chat histories move reasoning away from it."""
    return {"thoughtSignature": signature, "on": bearer}


class Signer:
    """Hands the signatures of one model turn back to their parts."""

    def __init__(self) -> None:
        self._waiting: defaultdict[str, deque[object]] = defaultdict(deque)

    def add(self, state: Json | None) -> None:
        if state and (signature := state.get("thoughtSignature")):
            self._waiting[str(state.get("on"))].append(signature)

    def has(self, bearer: Bearer) -> bool:
        return bool(self._waiting.get(bearer))

    def sign(self, part: Json, bearer: Bearer) -> Json:
        if waiting := self._waiting.get(bearer):
            part["thoughtSignature"] = waiting.popleft()
        return part
