"""One pass that puts a conversation into the shape that every upstream takes.

After it: each tool call has exactly one result, first in the next message, which is a user message; ids are unique
and legal; names are legal; no text part or message is empty; reasoning is only the destination's own; and a reply
that the client sent in pieces is one assistant message. Appending a turn changes nothing before the last message.
"""

import base64
import binascii
from collections.abc import Iterable

from msgspec.structs import replace

from providers.wire.conversation import Conversation, Media, Message, Part, Reasoning, Text, ToolCall, ToolResult
from providers.wire.errors import InvalidRequest
from providers.wire.protocol import Destination, Protocol
from providers.wire.tool_names import CallIds, legal_name

NO_RESULT = "No result was supplied for this tool call."
NOTHING_SAID = "(empty)"
MEDIA_FOLLOWS = "The result is attached below."
_TEXT_TYPES = ("text/", "application/json", "application/xml", "application/yaml")


def lower(
    conversation: Conversation, protocol: Protocol, destination: Destination
) -> tuple[Conversation, dict[str, str]]:
    """The lowered conversation, and the client's name for each tool that had to be renamed."""
    lowering = _Lowering(protocol, destination)
    is_prompt_alone = all(message.role == "system" for message in conversation.messages)
    if is_prompt_alone and not protocol.has_late_system:  # its system prompt is no message, and it needs one
        lowering.keep_leading_system = False
    for message in conversation.messages:
        lowering.add(message)
    lowering.end_turn()
    if not (is_prompt_alone and lowering.messages):
        lowering.fill_silence()
    tools = tuple(
        tool if (name := lowering.tool_name(tool.name)) is tool.name else replace(tool, name=name)
        for tool in conversation.tools
    )
    choice = conversation.tool_choice
    if choice and choice.names:
        choice = replace(choice, names=tuple(map(lowering.tool_name, choice.names)))
    return replace(conversation, messages=tuple(lowering.messages), tools=tools, tool_choice=choice), lowering.renamed


def is_text_document(media: Media) -> bool:
    return media.data is not None and (media.media_type or "").startswith(_TEXT_TYPES)


class _Lowering:
    def __init__(self, protocol: Protocol, destination: Destination) -> None:
        self.protocol, self.destination, quirks = protocol, destination, destination.quirks
        self.ids = CallIds(protocol.tool_rules.id_shape(quirks.tool_ids))
        self.keep_leading_system = quirks.leading_system == "keep"
        self.keep_late_system = quirks.late_system == "keep" or (
            quirks.late_system == "auto" and protocol.has_late_system
        )
        self.messages: list[Message] = []
        self.renamed: dict[str, str] = {}
        self.legal_names: set[str] = set()
        self.in_prompt = True
        # The turn being gathered: the assistant's parts, its calls' results, and what else came before the next turn.
        self.reply: list[Part] = []
        self.calls: list[ToolCall] = []
        self.unanswered: dict[str, list[ToolCall]] = {}
        self.results: dict[str, ToolResult] = {}
        self.after: list[Message] = []
        self.caller_spoke = False  # if only with an empty message

    def add(self, message: Message) -> None:
        if message.role == "assistant":
            if self.caller_spoke:
                self.end_turn()
                self.fill_silence()
            elif self.results or self.after:
                self.end_turn()
            self.in_prompt = False
            self.reply.extend(self.assistant_parts(message.parts))
            return
        role = message.role
        if role == "user":
            self.in_prompt, self.caller_spoke = False, True
        elif not (self.keep_leading_system if self.in_prompt else self.keep_late_system):
            self.destination.note(f"{'leading' if self.in_prompt else 'late'} system message sent as user text")
            role = "user"
        if parts := self.caller_parts(message.parts):
            if role == "system" and any(type(part) is Media for part in parts):
                self.destination.note("system message with media sent as a user message")
                role, self.in_prompt = "user", False
            self.after.append(Message(role, tuple(parts)))

    def end_turn(self) -> None:
        if self.calls or any(type(part) is not Reasoning for part in self.reply):
            self.messages.append(Message("assistant", tuple(self.reply)))
        if self.calls:
            self.messages.append(Message("user", self.ordered_results()))
        self.messages += self.after
        self.reply, self.calls, self.unanswered, self.results, self.after = [], [], {}, {}, []
        self.caller_spoke = False

    def fill_silence(self) -> None:
        """Adds a placeholder user message if the caller's last turn was empty."""
        for message in reversed(self.messages):
            if message.role == "user":
                return
            if message.role == "assistant":
                break
        self.destination.note("blank user message replaced by a note")
        self.messages.append(Message("user", (Text(NOTHING_SAID),)))

    def assistant_parts(self, parts: Iterable[Part]) -> Iterable[Part]:
        for part in parts:
            if type(part) is ToolCall:
                yield self.call(part)
            elif type(part) is Reasoning:
                quirks = self.destination.quirks
                if part.issuer == self.destination.issuer and not quirks.drop_reasoning_state:
                    yield part
                elif quirks.reasoning_content == "require":
                    yield Reasoning(part.text)
                else:
                    self.destination.note("dropped reasoning that this target did not issue")
            elif type(part) is not Text or part.text:
                yield part

    def call(self, given: ToolCall) -> ToolCall:
        call = ToolCall(self.ids.unique(given.id), self.tool_name(given.name), given.arguments or "{}", given.cache)
        self.calls.append(call)
        self.unanswered.setdefault(given.id, []).append(call)
        return call

    def caller_parts(self, parts: Iterable[Part]) -> list[Part]:
        kept: list[Part] = []
        for part in parts:
            if type(part) is not ToolResult:
                kept += self.content((part,))
            elif waiting := self.unanswered.get(part.call_id):
                call = waiting.pop(0)
                content = tuple(self.content(part.content))
                self.results[call.id] = ToolResult(call.id, content, part.is_error, part.cache, call.name)
            else:
                self.destination.note("tool result without a call sent as user text")
                kept += [Text(f"Result of tool call {part.call_id}:"), *self.content(part.content)]
        return kept

    def content(self, parts: Iterable[Part]) -> list[Text | Media]:
        kept: list[Text | Media] = []
        for part in parts:
            if type(part) is Text and part.text:
                kept.append(part)
            elif type(part) is Media:
                kept.append(part if self.protocol.carries(part) else _as_text(part))
        return kept

    def ordered_results(self) -> tuple[Part, ...]:
        results: list[Part] = []
        moved: list[Part] = []
        for call in self.calls:
            result = self.results.get(call.id)
            if result is None:
                self.destination.note("missing tool result replaced by a note")
                result = ToolResult(call.id, (Text(NO_RESULT),), is_error=True, name=call.name)
            elif self.destination.quirks.tool_result_media == "as_user":
                result, media = split_media(result)
                moved += media
            results.append(result)
        return (*results, *moved)

    def tool_name(self, name: str) -> str:
        if name in self.legal_names:
            return name
        legal = legal_name(name, self.protocol.tool_rules.name)
        if legal is name:
            self.legal_names.add(name)
        else:
            self.renamed[legal] = name
            self.destination.note("renamed tools")
        return legal


def split_media(result: ToolResult) -> tuple[ToolResult, list[Media]]:
    """For targets whose tool results hold only text: the result without its media, and the media."""
    media = [part for part in result.content if type(part) is Media]
    if not media:
        return result, media
    text = tuple(part for part in result.content if type(part) is Text)
    return replace(result, content=text or (Text(MEDIA_FOLLOWS),)), media


def _as_text(document: Media) -> Text:
    """An inline text document as text. Planning rules out any other media that the protocol cannot carry."""
    try:
        text = base64.b64decode(document.data or "").decode(errors="replace")
    except (binascii.Error, ValueError):
        raise InvalidRequest(f"The data of a {document.describe()} is not base64.") from None
    return Text(f"{document.name}:\n{text}" if document.name else text, document.cache)
