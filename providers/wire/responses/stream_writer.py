"""The stream that a Responses client reads."""

import time
from collections.abc import Callable, Sequence
from functools import lru_cache

from providers.wire.chat.errors import error_body
from providers.wire.errors import Problem
from providers.wire.json import Json, dumps, object_at
from providers.wire.protocol import Frame, Outline, StreamWriter
from providers.wire.responses.echo import echo
from providers.wire.responses.event_builder import new_response
from providers.wire.responses.ids import make_id, tag_for, tagged

_DONE = b"data: [DONE]\n\n"


class ResponsesStreamWriter(StreamWriter):
    """Relays frames as they are until it adds an event of its own. From then on it renumbers them.

    Codex counts only data events as signs of life, and the SDKs demand `response.created` first and one id throughout.
    So a keep-alive that comes before any attempt has answered opens the response itself, under an id of its own.
    """

    def __init__(self, model: str, outline: Outline) -> None:
        self.amend: Callable[[Json], Json] | None = None  # changes the response in each event that has one
        self.is_stored = False  # its ids must then be unique
        self._tag: str | None = None
        self._model, self._echoed = model, outline.echoed
        self._response: Json | None = None  # what identifies the one that the client has been told of
        self._items: list[Json] = []  # the finished items that have been written
        self._latest: Json = {}  # the response in the last event that had one
        self._sequence = 0  # of the next event
        self._numbering = False

    def write(self, frames: Sequence[Frame]) -> bytes:
        if not frames:
            return b""
        if self._tag is None:  # the first event is `response.created`
            self._tag = tag_for(object_at(frames[0][0], "response").get("id")) if self.is_stored else ""
        if self._tag:
            frames = [(tagged(event, self._tag), None) for event, _ in frames]
        if self.amend:
            frames = [_amended(frame, self.amend) for frame in frames]
        for event, _ in frames:
            if "delta" not in event:
                self._remember(event)
        if self._response is None:
            self._note_response(frames)
        if self._numbering:
            return b"".join([self._adopted(event) for event, _ in frames])
        last = frames[-1][0].get("sequence_number")
        self._sequence = last + 1 if type(last) is int else self._sequence + len(frames)
        return b"".join([_template(event.get("type")) % (data or dumps(event)) for event, data in frames])

    def keepalive(self) -> bytes:
        return self._opening() + self._numbered({"type": "response.in_progress", "response": self._own_response()})

    def fail(self, problem: Problem) -> bytes:
        """Writes `error` and `response.failed`, as OpenAI does.

        The SDKs raise on the first, and Codex on the second.
        """
        opening, error = self._opening(), error_body(problem)["error"]
        flat = {name: error[name] for name in ("code", "message", "param")}
        failed = self._own_response() | {"status": "failed", "error": error}
        return (
            opening
            + self._numbered({"type": "error", **flat, "error": error})
            + self._numbered({"type": "response.failed", "response": failed})
            + _DONE
        )

    def close(self) -> bytes:
        return _DONE

    def final_response(self) -> Json:
        """The whole response as the client knows it, once all its frames have been written."""
        # The final event may leave the items out, or give them other ids than the client has seen.
        output = max(self._items, self._latest.get("output") or [], key=len)
        own_id = {"id": self.own_id} if self.own_id else {}
        return (self._response or {}) | self._latest | {"output": output} | own_id

    def _remember(self, event: Json) -> None:
        if event.get("type") == "response.output_item.done" and (item := event.get("item")):
            self._items.append(item)
        elif isinstance(response := event.get("response"), dict):
            self._latest = response

    def _note_response(self, frames: Sequence[Frame]) -> None:
        for event, _ in frames:
            if isinstance(given := event.get("response"), dict):
                self._response = {name: given[name] for name in ("id", "created_at", "model") if name in given}
                return

    def _own_response(self) -> Json:
        response = new_response("", self._model) | echo(self._echoed) | (self._response or {})
        return self.amend(response) if self.amend else response

    def _opening(self) -> bytes:
        if self._response is not None:
            return b""
        self.own_id = make_id("resp")
        self._response = {"id": self.own_id, "created_at": int(time.time())}
        return self._numbered({"type": "response.created", "response": self._own_response()})

    def _adopted(self, event: Json) -> bytes:
        if self.own_id and isinstance(response := event.get("response"), dict):
            if event.get("type") == "response.created":
                return b""
            event = event | {"response": response | {"id": self.own_id}}
        return self._numbered(event)

    def _numbered(self, event: Json) -> bytes:
        written = _template(event.get("type")) % dumps(event | {"sequence_number": self._sequence})
        self._numbering = True
        self._sequence += 1
        return written


def _amended(frame: Frame, amend: Callable[[Json], Json]) -> Frame:
    response = frame[0].get("response")
    return (frame[0] | {"response": amend(response)}, None) if isinstance(response, dict) else frame


@lru_cache(maxsize=128)
def _template(kind: object) -> bytes:
    """The lines of an event, with a slot for its data. A name that would break them is left out."""
    named = isinstance(kind, str) and kind.replace(".", "_").isidentifier()
    return f"event: {kind}\ndata: %b\n\n".encode() if named else b"data: %b\n\n"
