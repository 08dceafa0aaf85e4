"""Mends what open-weight models get wrong through Converse: reasoning or a fence in their text, and repeated ids."""

from providers.wire.conversation import Reasoning, Text
from providers.wire.decoder import Decoder
from providers.wire.json import Json
from providers.wire.markup import Piece
from providers.wire.mender import Asked, Mender


class ConverseMender(Mender):
    """Mends Converse events for the decoder alone, since no client speaks Converse."""

    def __init__(self, decoder: Decoder, asked: Asked) -> None:
        super().__init__(decoder, asked)
        self._markup = asked.markup()

    def feed(self, payload: Json) -> None:
        kind, markup = payload.get("type"), self._markup
        if kind == "contentBlockDelta":
            text = payload["delta"].get("text")
            if markup and text and not markup.passes(text):
                return self._decode(self.split(markup, text))
        elif kind in ("contentBlockStart", "messageStop"):
            start = payload.get("start") or {}
            if markup and (start or kind == "messageStop"):
                self._decode(self.split(markup, None))
            if payload.get("stopReason") in ("end_turn", "stop_sequence") and (text := self.unanswered(markup)):
                self._decode(self.split(markup, text) + self.split(markup, None))
            if call := start.get("toolUse"):
                call["toolUseId"] = self.new_call(call.get("toolUseId"), call.get("name") or "").id
        return self.decoder.feed(payload)

    def _decode(self, pieces: list[Piece]) -> None:
        for piece in pieces:
            if type(piece) is Reasoning:
                self.decoder.reasoning(piece.text)
            elif type(piece) is Text:
                self.decoder.text(piece.text)
