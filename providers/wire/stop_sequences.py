"""Ends a reply's text at the client's stop sequences, for a target that could not be given them."""

from collections.abc import Callable, Sequence

from providers.wire.conversation import Text
from providers.wire.json import Json, object_at
from providers.wire.markup import Markup, Piece
from providers.wire.written_calls import Tools

MAX_STOPS, MAX_LENGTH = 64, 256  # each is looked for in every piece of text


def stops_of(body: Json) -> list[str]:
    """The stop sequences of a request in any protocol."""
    config = object_at(body, "generationConfig") or object_at(body, "generation_config") or body
    given = config.get("stop") or config.get("stop_sequences") or config.get("stopSequences")
    stops = given[:MAX_STOPS] if isinstance(given, list) else [given]
    return [stop for stop in stops if isinstance(stop, str) and 0 < len(stop) <= MAX_LENGTH]


class StoppingMarkup(Markup):
    """Leaves out the first stop sequence in the answer's text, and all text after it. Reasoning is not searched."""

    def __init__(
        self, is_think_tag: Callable[[str], bool] | None, wants_json: bool, tools: Tools, stops: Sequence[str]
    ) -> None:
        super().__init__(is_think_tag, wants_json, tools)
        self._stops, self._overlap = stops, max(map(len, stops)) - 1
        self._unsure = ""  # the end of the text so far, where a stop sequence may have begun
        self._has_stopped = False

    def passes(self, text: str) -> bool:
        return not text

    def feed(self, text: str) -> list[Piece]:
        if self._has_stopped:
            self.cut_size += len(text)
            return []
        return self._cut(super().feed(text), is_last=False)

    def end(self, *, may_call: bool = True) -> list[Piece]:
        return self._cut([*super().end(may_call=may_call), Text("")], is_last=True)

    def _cut(self, pieces: list[Piece], *, is_last: bool) -> list[Piece]:
        kept: list[Piece] = []
        for piece in pieces:
            if self._has_stopped:
                break
            text = self._before_stop(piece.text if isinstance(piece, Text) else "", is_last=is_last)
            kept += [Text(text)] if text else []
            kept += [] if isinstance(piece, Text) else [piece]
        return kept

    def _before_stop(self, text: str, *, is_last: bool) -> str:
        text, self._unsure = self._unsure + text, ""
        # The one that is complete first counts, so that the result does not depend on how the text arrives.
        if found := [(at + len(stop), at) for stop in self._stops if (at := text.find(stop)) >= 0]:
            self._has_stopped = True
            self.found.append("cut the reply at a stop sequence")
            return text[: min(found)[1]]
        sure = len(text) if is_last else max(len(text) - self._overlap, 0)
        self._unsure = text[sure:]
        return text[:sure]
