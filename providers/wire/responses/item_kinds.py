"""What mending adds for the two kinds of output item that grow: a tool call, and a message or reasoning."""

from providers.wire.conversation import Reasoning, Text, ToolCall
from providers.wire.errors import BadGeneration
from providers.wire.json import Json
from providers.wire.markup import Piece
from providers.wire.responses.event_builder import GROWING
from providers.wire.responses.item_mender import ITEM_OF, Item, OutputMender, Part


def new_item(kind: str) -> Item:
    if kind in GROWING:
        return CallItem(kind)
    return TextItem(kind) if kind in ("message", "reasoning") else Item(kind)


class CallItem(Item):
    """A tool call. The client is told of it once it has a name, and is known not to repeat an earlier one."""

    def __init__(self, kind: str, *, written: bool = False) -> None:
        super().__init__(kind)
        self._written = written  # made of markup

    def _prepare(self, out: OutputMender, given: Json) -> bool:
        if not given.get("name"):
            return False  # it may come when the item is done
        self.call = out.new_call(given.get("call_id"), str(given["name"]), written=self._written)
        out.output_differs |= (given.get("call_id"), given["name"]) != (self.call.id, self.call.name)
        out.put(given, "call_id", self.call.id)
        out.put(given, "name", self.call.name)
        self._initial = given.get(GROWING[self.kind].field)
        out.put(given, GROWING[self.kind].field, "")
        return not self.call.earlier

    def _end_content(self, out: OutputMender, given: Json) -> None:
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

    def _pieces(self, out: OutputMender, part: Part, text: str) -> list[Piece]:
        if self.call and self.kind == "function_call":
            return [Text(out.arguments(self.call, text))]
        out.decoder.size += len(text)  # the decoder does not see this yet
        return [Text(text)]

    def _missing(self, received: str, whole: str) -> str:
        was_placeholder = self.call and self.kind == "function_call" and received.strip() == "{}" != whole.strip()
        return super()._missing(received, whole) or (whole if was_placeholder else "")

    def _flush(self, out: OutputMender, part: Part, event: Json | None) -> bool:
        if self.call is None or (event and not part.received):
            return False  # its name or its arguments are still to come
        is_function = self.kind == "function_call"
        rest: list[Piece] = [Text(out.last_arguments(self.call))] if is_function else []
        if self.call.earlier:
            if is_function and self.call.is_repeat():
                out.output_differs = part.text_is_done = True
                return False
            self._announce(out)
            rest, part.sent = rest or [Text(part.text)], []
        self._write_rest(out, part, rest)
        return True


class TextItem(Item):
    """A message or reasoning. Reasoning and calls that are written in a message's text become items of their own."""

    def __init__(self, kind: str) -> None:
        super().__init__(kind)
        self._thought: TextItem | None = None
        self._calls: list[ToolCall] = []

    def end(self, out: OutputMender, given: Json, event: Json | None = None) -> None:
        super().end(out, given, event)
        for call in self._calls:
            whole = {"type": "function_call", "name": call.name, "arguments": call.arguments, "status": "completed"}
            CallItem("function_call", written=True).end(out, whole)

    def _prepare(self, out: OutputMender, given: Json) -> bool:
        if self.kind == "reasoning":
            out.fill(given, summary=[])
            return True
        out.fill(given, role="assistant", content=[])
        if given["content"]:  # clients add each part to this list as it is opened
            self._initial = given["content"]
            out.put(given, "content", [])
        return True

    def _end_content(self, out: OutputMender, given: Json) -> None:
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

    def _may_have_markup(self, part: Part) -> bool:
        return part.kind == "output_text" and not self.is_commentary

    def _pieces(self, out: OutputMender, part: Part, text: str) -> list[Piece]:
        if self._may_have_markup(part) and not out.markup.passes(text):
            return out.split(out.markup, text)
        return [Text(text)]

    def _flush(self, out: OutputMender, part: Part, event: Json | None) -> bool:
        if self._may_have_markup(part):
            self._write_rest(out, part, out.split(out.markup, None))
        self._end_thought(out)
        return True

    def _write(self, out: OutputMender, part: Part, pieces: list[Piece], event: Json | None = None) -> None:
        for piece in pieces:
            if isinstance(piece, ToolCall):
                self._calls.append(piece)
            elif isinstance(piece, Reasoning):
                self._thought = self._thought or TextItem("reasoning")
                self._thought.delta(out, "reasoning_text", {"delta": piece.text})
            elif piece.text:
                self._end_thought(out)
                super()._write(out, part, [piece], event)

    def _end_thought(self, out: OutputMender) -> None:
        if thought := self._thought:
            self._thought, out.output_differs = None, True
            thought.end(out, {"type": "reasoning", "summary": []})
