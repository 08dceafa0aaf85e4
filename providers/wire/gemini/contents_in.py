"""The turns of a Gemini request, read as neutral messages."""

from collections.abc import Iterator, Sequence

from providers.wire.conversation import Media, Message, Part, Reasoning, Text, ToolCall, ToolResult
from providers.wire.envelope import unseal
from providers.wire.errors import Unsupported
from providers.wire.gemini.media import read_file, read_inline
from providers.wire.gemini.outline import Content
from providers.wire.gemini.signatures import PLACEHOLDER
from providers.wire.gemini.spelling import Fields, Objects, evened, listed, read
from providers.wire.json import Json, to_text, view


class _Part(Fields):
    text: str | None = None
    thought: bool = False
    thought_signature: str | None = None
    inline_data: Json | None = None
    file_data: Json | None = None
    function_call: Json | None = None
    function_response: Json | None = None


class _Call(Fields):
    name: str
    id: str | None = None
    args: Json | None = None


class _Response(Fields):
    name: str = ""
    id: str = ""
    response: Json = {}
    parts: Objects = []


_READ = frozenset(_Part.__struct_encode_fields__)
_CALL_FIELDS = frozenset(_Call.__struct_encode_fields__)
_RESPONSE_FIELDS = frozenset(_Response.__struct_encode_fields__)


class ContentReader:
    def __init__(self, dropped: list[str]) -> None:
        self._dropped = dropped
        self._unanswered: dict[str, dict[str, None]] = {}  # the last model turn's call ids, in order, by tool name
        self._turn: list[Part] = []  # SDKs keep a streamed reply as one content for each chunk
        self._text: list[str] = []  # and its text in pieces, which other protocols would put on separate lines
        self._thoughts: list[str] = []

    def system(self, content: Content) -> Message:
        return Message("system", self._plain_parts(content.parts or [], "systemInstruction"))

    def messages(self, contents: Sequence[Content]) -> Iterator[Message]:
        for index, content in enumerate(contents):
            from_model = (content.role or "").lower() == "model"
            callers: list[Part] = []
            for at, given in enumerate(listed(content.parts or [])):
                if len(given) == 1 and type(text := given.get("text")) is str:
                    self._text.append(text) if from_model else callers.append(Text(text))
                    continue
                place = f"contents[{index}].parts[{at}]"
                part = self._view(given, place)
                if part.function_response is not None:
                    callers.append(self._result(part.function_response, f"{place}.functionResponse"))
                elif from_model or part.function_call is not None:
                    self._add_to_turn(part, place, f"call_{index}_{at}")
                else:
                    callers += _plain(part, place)
            if callers or not from_model:
                if self._turn or self._text or self._thoughts:
                    yield self._end_turn()
                yield Message("user", tuple(callers))

    def _view(self, given: Json, place: str) -> _Part:
        if _READ.issuperset(given) and None not in given.values():
            return view(given, _Part, place)
        given = evened(given)
        if others := [name for name in given if name not in _READ]:
            if given.keys() <= {*others, "thought", "thoughtSignature"}:
                raise Unsupported(f"a part of type {others[0][:40]!r} at `{place}`")
            self._dropped += (f"parts[].{name}" for name in others)
        return view(given, _Part, place)

    def _name_unread(self, given: Json, known: frozenset[str], owner: str) -> None:
        if not known.issuperset(given):
            self._dropped += (f"{owner}.{name}" for name in evened(given) if name not in known)

    def _add_to_turn(self, part: _Part, place: str, id_by_position: str) -> None:
        if not self._turn:
            self._unanswered = {}
        if part.thought and part.text:
            self._thoughts.append(part.text)
        if (signature := part.thought_signature) and signature != PLACEHOLDER:
            # An envelope repeats the thoughts before it word for word. Any other signature is only Google's to read.
            self._extend(unseal(signature) or (Reasoning("".join(self._thoughts)),))
            self._thoughts = []
        if part.function_call is not None:
            call = view(part.function_call, _Call, f"{place}.functionCall")
            self._name_unread(part.function_call, _CALL_FIELDS, "functionCall")
            call_id = call.id or id_by_position
            self._unanswered.setdefault(call.name, {})[call_id] = None
            self._extend((ToolCall(call_id, call.name, to_text(call.args or {})),))
        elif part.inline_data is not None or part.file_data is not None:
            self._extend(_plain(part, place))
        elif part.text and not part.thought:
            self._text.append(part.text)

    def _extend(self, parts: Sequence[Part]) -> None:
        if self._text:
            self._turn.append(Text("".join(self._text)))
            self._text = []
        self._turn += parts

    def _end_turn(self) -> Message:
        self._extend(())
        parts = (Reasoning("".join(self._thoughts)), *self._turn) if self._thoughts else tuple(self._turn)
        self._turn, self._thoughts = [], []
        return Message("assistant", parts)

    def _result(self, given: Json, place: str) -> ToolResult:
        result = read(given, _Response, place)
        self._name_unread(given, _RESPONSE_FIELDS, "functionResponse")
        waiting = self._unanswered.get(result.name, {})
        # Gemini CLI makes up an id for the response to a call that had none.
        call_id = result.id if result.id in waiting else next(iter(waiting), result.id or result.name)
        waiting.pop(call_id, None)
        media = self._plain_parts(result.parts, place) if result.parts else ()
        failed = bool(result.response.get("error")) and "output" not in result.response
        return ToolResult(call_id, (Text(to_text(result.response)), *media), failed)

    def _plain_parts(self, parts: Objects, owner: str) -> tuple[Text | Media, ...]:
        places = ((given, f"{owner}.parts[{at}]") for at, given in enumerate(listed(parts)))
        return tuple(part for given, place in places for part in _plain(self._view(given, place), place))


def _plain(part: _Part, place: str) -> tuple[Text | Media, ...]:
    text = (Text(part.text),) if part.text else ()
    if part.inline_data is not None:
        return (*text, read_inline(part.inline_data, place))
    if part.file_data is not None:
        return (*text, read_file(part.file_data, place))
    return text
