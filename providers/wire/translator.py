"""An upstream's events, as the frames of a client that speaks another protocol."""

from collections.abc import Mapping

from msgspec.structs import replace

from providers.wire.conversation import Conversation, Native, Part, Reasoning, Text, ToolCall
from providers.wire.decoder import Decoder
from providers.wire.events import Event, PartEnd, PartStart
from providers.wire.json import Json, object_at
from providers.wire.protocol import ClientProtocol, Destination, Frame


class Translator:
    def __init__(
        self, client: ClientProtocol, conversation: Conversation, renamed: Mapping[str, str], destination: Destination
    ) -> None:
        self.reply_id = ""  # by which the client knows the reply
        self._encode = client.encoder(conversation).encode
        self._renamed, self._destination = renamed, destination
        self._wants_json = conversation.output is not None

    def frames(self, events: list[Event]) -> list[Frame]:
        if self._renamed or self._wants_json:
            events = [type(e)(self._for_client(e.part)) if isinstance(e, PartStart | PartEnd) else e for e in events]
        payloads = self._encode(events)
        if not self.reply_id and payloads:
            self.reply_id = _id_in(payloads[0])
        return [(payload, None) for payload in payloads]

    def note_dropped(self, reply: Decoder) -> None:
        """Names what only the upstream's own protocol could have carried."""
        for kind in sorted(reply.annotations | {part.kind for part in reply.parts if type(part) is Native}):
            self._destination.note(f"dropped {kind} from the reply")

    def _for_client(self, part: Part) -> Part:
        if type(part) is ToolCall:
            return replace(part, name=self._renamed.get(part.name, part.name))
        if type(part) is Text and part.commentary and self._wants_json:  # as text, it would run into the JSON
            return Reasoning(part.text)
        return part


def _id_in(opening: Json) -> str:
    """The reply's id, wherever a protocol's first event has it."""
    reply = object_at(opening, "response") or object_at(opening, "message") or opening
    return str(reply.get("id") or reply.get("responseId") or "")
