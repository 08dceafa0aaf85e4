"""The events of one output item, made complete: it is added, each of its parts is opened and closed, and it is done."""

from dataclasses import dataclass, field
from typing import Any

from providers.wire.conversation import Reasoning, Text, ToolCall
from providers.wire.errors import BadGeneration
from providers.wire.json import Json, to_text
from providers.wire.markup import Markup, Piece
from providers.wire.mender import Call, Mender
from providers.wire.responses.event_builder import GROWING
from providers.wire.responses.ids import make_id

ITEM_OF = {kind: kind for kind in GROWING} | {
    "output_text": "message",
    "refusal": "message",
    "reasoning_text": "reasoning",
    "summary_text": "reasoning",
}
_PREFIXES = {"message": "msg", "reasoning": "rs", "function_call": "fc", "custom_tool_call": "ctc"}


class OutputMender(Mender):
    """What the items of one response share."""

    markup: Markup
    output: list["Item"]  # those that the client has been told of
    output_differs: bool  # from what the upstream's final response will hold


@dataclass
class Part:
    kind: str
    position: int
    received: list[str] = field(default_factory=list)
    sent: list[str] | None = None  # set once that is not what was received
    text_is_done: bool = False
    final: Json | None = None

    @property
    def text(self) -> str:
        return "".join(self.received if self.sent is None else self.sent)


class Item:
    def __init__(self, kind: str, *, written: bool = False) -> None:
        self.kind = kind
        self.given: Json = {}  # as it was added
        self.final: Json | None = None
        self.index: int | None = None  # the client's, once it has been told of the item
        self.suggested_id = ""
        self._written = written  # made of markup
        self._parts: dict[tuple[str, object], Part] = {}  # by their list and the upstream's position in it
        self._lengths = {"content": 0, "summary": 0}
        self._initial: Any = None  # the content or arguments that it was added with
        self.call: Call | None = None
        self._thought: Item | None = None  # made of this message's markup
        self._calls: list[ToolCall] = []  # likewise

    @property
    def is_commentary(self) -> bool:
        return self.given.get("phase") == "commentary"

    def start(self, out: OutputMender, given: Json, event: Json | None = None) -> None:
        self.given = given
        if self.kind in _PREFIXES and not given.get("id") and not (out.is_whole and self.kind in GROWING):
            out.put(given, "id", self.suggested_id or make_id(_PREFIXES[self.kind]))
        if self.kind in GROWING:
            if not given.get("name"):
                return  # it may come when the item is done
            self.call = out.new_call(given.get("call_id"), str(given["name"]), written=self._written)
            out.output_differs |= (given.get("call_id"), given["name"]) != (self.call.id, self.call.name)
            out.put(given, "call_id", self.call.id)
            out.put(given, "name", self.call.name)
            self._initial = given.get(GROWING[self.kind].field)
            out.put(given, GROWING[self.kind].field, "")
            if self.call.earlier:
                return
        elif self.kind == "message":
            out.fill(given, role="assistant", content=[])
            if given["content"]:  # clients add each part to this list as it is opened
                self._initial = given["content"]
                out.put(given, "content", [])
        elif self.kind == "reasoning":
            out.fill(given, summary=[])
        self._announce(out, event)

    def part_event(self, out: OutputMender, given: Json, event: Json) -> None:
        if self.final:
            return
        is_added = event["type"].endswith("added")
        part = self._part(out, given["type"], event.get(GROWING[given["type"]].position), event if is_added else None)
        if not is_added:
            self._end_part(out, part, given, event)

    def delta(self, out: OutputMender, kind: str, event: Json) -> Part | None:
        text = event.get("delta")
        if self.final or not text:
            return None
        part = self._part(out, kind, event.get(GROWING[kind].position))
        self._add(out, part, text if isinstance(text, str) or not self.call else to_text(text), event)
        return part

    def text_done(self, out: OutputMender, kind: str, event: Json) -> None:
        if not self.final:
            part = self._part(out, kind, event.get(GROWING[kind].position))
            self._end_text(out, part, event.get(GROWING[kind].field), event)

    def end(self, out: OutputMender, given: Json, event: Json | None = None) -> None:
        if self.kind in GROWING:
            self._end_call(out, given)
        elif self.kind in _PREFIXES:
            self._end_parts(out, given)
        elif not self.given:
            self.start(out, dict(given))
        self.final = given
        if self.index is None:
            return
        event = event or {"type": "response.output_item.done", "item": given}
        out.put(event, "output_index", self.index)
        out.emit(event)
        # The SDK demands one id. The decoder has kept the last, which encrypted reasoning is tied to.
        if self.kind in _PREFIXES and given.get("id") != self.given.get("id"):
            out.put(given, "id", self.given.get("id"))
            out.output_differs = True
        for call in self._calls:
            whole = {"type": "function_call", "name": call.name, "arguments": call.arguments, "status": "completed"}
            Item("function_call", written=True).end(out, whole)

    def _announce(self, out: OutputMender, event: Json | None = None) -> None:
        self.index = len(out.output)
        out.output.append(self)
        event = event or {"type": "response.output_item.added", "item": self.given}
        out.put(event, "output_index", self.index)
        out.emit(event)

    def _end_call(self, out: OutputMender, given: Json) -> None:
        name = GROWING[self.kind].field
        out.fill(given, **{key: self.given[key] for key in ("name", "call_id") if key in self.given})
        whole = given.get(name) or self._initial
        early = self._parts.pop(("content", 0), None) if self.call is None else None
        if self.call is None:
            self.start(out, given | {"status": "in_progress"})
        if self.call is None:
            raise BadGeneration("a tool call has no name")
        part = self._part(out, self.kind, 0)
        if early and early.received:
            self._add(out, part, "".join(early.received))
        self._end_text(out, part, whole)
        out.put(given, "call_id", self.call.id)
        out.put(given, "name", self.call.name)
        self._put_text(out, given, part)

    def _end_parts(self, out: OutputMender, given: Json) -> None:
        if not self.given:
            self.start(out, given | {name: [] for name in self._lengths if name in given})
        if isinstance(content := given.get("content") or self._initial, str):
            content = [{"type": "output_text", "text": content}]
        was_streamed = bool(self._parts)
        for name, wholes in (("summary", given.get("summary")), ("content", content)):
            known = [part for (where, _), part in self._parts.items() if where == name]
            # All of a message's parts may have been streamed as one.
            is_joined = len(known) == 1 and "".join(known[0].received) == "".join(
                w.get("text") or "" for w in wholes or ()
            )
            for position, whole in enumerate(wholes or ()):
                if whole.get("type") not in ITEM_OF and isinstance(whole.get("text"), str):
                    usual = "output_text" if self.kind == "message" else "reasoning_text"
                    out.put(whole, "type", "summary_text" if name == "summary" else usual)
                if position < len(known):
                    self._end_part(out, known[position], whole)
                # Reasoning that was streamed as one kind of part may be summed up as the other.
                elif whole.get("type") in ITEM_OF and ((known and not is_joined) or not was_streamed):
                    self._end_part(out, self._part(out, whole["type"], ("late", position)), whole)
            for part in known[len(wholes or ()) :]:
                self._end_part(out, part, {"type": part.kind})
            if len(known) > len(wholes or ()):
                wholes, out.output_differs = [part.final for part in known], True
            if wholes:
                out.put(given, name, wholes)

    def _part(self, out: OutputMender, kind: str, position: object, event: Json | None = None) -> Part:
        """The part at an upstream's position. It is opened, and its item added, if the upstream has not done so."""
        if not self.given:
            self.start(out, {"type": self.kind} | ({"status": "in_progress"} if self.kind != "reasoning" else {}))
        where, growing = "summary" if kind == "summary_text" else "content", GROWING[kind]
        key = where, (position or 0) if growing.part_event else 0
        if (part := self._parts.get(key)) is None:
            part = self._parts[key] = Part(kind, self._lengths[where])
            self._lengths[where] += 1
            if growing.part_event:
                event = event or {"type": f"{growing.part_event}.added", "part": {"type": kind}}
                out.put(event["part"], growing.field, "")
                self._emit(out, part, event)
        return part

    def _add(self, out: OutputMender, part: Part, text: str, event: Json | None = None) -> None:
        pieces: list[Piece] = [Text(text)]
        if self.call and self.kind == "function_call":
            pieces = [Text(out.arguments(self.call, text))]
        elif self.kind in GROWING:  # the decoder does not see this yet
            out.decoder.size += len(text)
        elif part.kind == "output_text" and (markup := self._markup(out)) and not markup.passes(text):
            pieces = out.split(markup, text)
        if pieces != [Text(text)] and part.sent is None:
            part.sent = list(part.received)
        part.received.append(text)
        self._write(out, part, pieces, event if pieces == [Text(text)] else None)

    def _markup(self, out: OutputMender) -> Markup | None:
        return None if self.is_commentary else out.markup

    def _write(self, out: OutputMender, part: Part, pieces: list[Piece], event: Json | None = None) -> None:
        for piece in pieces:
            if isinstance(piece, ToolCall):
                self._calls.append(piece)
            elif isinstance(piece, Reasoning):
                self._thought = self._thought or Item("reasoning")
                self._thought.delta(out, "reasoning_text", {"delta": piece.text})
            elif piece.text:
                self._end_thought(out)
                if part.sent is not None:
                    part.sent.append(piece.text)
                delta = event or {}
                out.put(delta, "type", f"{GROWING[part.kind].text_event}.delta")
                out.put(delta, "delta", piece.text)
                self._emit(out, part, delta)

    def _end_thought(self, out: OutputMender) -> None:
        if thought := self._thought:
            self._thought, out.output_differs = None, True
            thought.end(out, {"type": "reasoning", "summary": []})

    def _end_text(self, out: OutputMender, part: Part, whole: object, event: Json | None = None) -> None:
        if part.text_is_done:
            return
        received, whole = "".join(part.received), whole if isinstance(whole, str) else to_text(whole) if whole else ""
        if len(whole) > len(received) and whole.startswith(received):
            self._add(out, part, whole[len(received) :])
        elif self.call and whole and self.kind == "function_call" and received.strip() == "{}" != whole.strip():
            self._add(out, part, whole)
        if self.kind in GROWING and (self.call is None or (event and not part.received)):
            return  # its name or its arguments are still to come
        rest: list[Piece] = []
        if self.call and self.kind == "function_call":
            rest = [Text(out.last_arguments(self.call))]
        elif part.kind == "output_text" and (markup := self._markup(out)):
            rest = out.split(markup, None)
        if self.call and self.call.earlier:
            if self.call.is_repeat() and self.kind == "function_call":
                out.output_differs = part.text_is_done = True
                return
            self._announce(out)
            rest, part.sent = rest or [Text(part.text)], []
        if part.sent is None and rest not in ([], [Text("")]):
            part.sent = list(part.received)
        self._write(out, part, rest)
        self._end_thought(out)
        part.text_is_done, event = True, event or {}
        out.put(event, "type", f"{GROWING[part.kind].text_event}.done")
        self._put_text(out, event, part)
        self._emit(out, part, event)

    def _end_part(self, out: OutputMender, part: Part, given: Json, event: Json | None = None) -> None:
        if part.text_is_done and not part.received and (late := given.get(GROWING[part.kind].field)):
            part.text_is_done = False
            self._add(out, part, late)
        self._end_text(out, part, given.get(GROWING[part.kind].field))
        self._put_text(out, given, part)
        if part.kind == "output_text":
            out.fill(given, annotations=[])
        if part.final is None:
            part.final = given
            self._emit(out, part, event or {"type": f"{GROWING[part.kind].part_event}.done", "part": given})

    def _put_text(self, out: OutputMender, holder: Json, part: Part) -> None:
        """Makes a summing-up agree with the deltas, if it is blank or they were changed."""
        name = GROWING[part.kind].field
        given = holder.get(name)
        if (part.sent is not None or given in ("", "{}") or not isinstance(given, str)) and given != (
            text := part.text
        ):
            out.put(holder, name, text)
            out.output_differs = True

    def _emit(self, out: OutputMender, part: Part, event: Json) -> None:
        if self.index is None:
            return
        out.put(event, "item_id", self.given.get("id"))
        out.put(event, "output_index", self.index)
        if position := GROWING[part.kind].position:
            out.put(event, position, part.position)
        out.emit(event)
