"""Neutral parts, written as the content blocks of a Converse request.

A block's cache breakpoint is its `cache_control`, as in Messages, until `request_out` makes it a block of its own.
"""

import re
from collections.abc import Iterable

from providers.wire.conversation import Media, Part, Reasoning, Text, ToolCall, ToolResult
from providers.wire.json import Json, present
from providers.wire.lowering import NOTHING_SAID, split_media
from providers.wire.media_types import type_by_suffix
from providers.wire.messages.blocks_out import call_input, marked
from providers.wire.protocol import Destination

_OFFICE = "application/vnd.openxmlformats-officedocument"
# Text documents are absent: every model reads them as text, and only some as files.
_FORMATS = {
    **{f"image/{name}": name for name in ("png", "jpeg", "gif", "webp")},
    **{f"video/{name}": name for name in ("mp4", "webm", "mpeg", "mpg", "mov", "wmv")},
    **{f"audio/{name}": name for name in ("mp3", "mpeg", "wav", "aac", "flac", "ogg", "opus", "mp4", "m4a", "webm")},
    "image/jpg": "jpeg",
    "video/quicktime": "mov",
    "video/x-matroska": "mkv",
    "video/x-flv": "flv",
    "video/x-ms-wmv": "wmv",
    "video/3gpp": "three_gp",
    "audio/x-wav": "wav",
    "audio/x-m4a": "m4a",
    "application/pdf": "pdf",
    "application/msword": "doc",
    "application/vnd.ms-excel": "xls",
    f"{_OFFICE}.wordprocessingml.document": "docx",
    f"{_OFFICE}.spreadsheetml.sheet": "xlsx",
}
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9()\[\]-]+")


def carries(media: Media) -> bool:
    """Whether Converse can take the media: it must be inline or in S3, and of a known format."""
    return (media.url is None or media.url.startswith("s3://")) and _format(media) is not None


def _format(media: Media) -> str | None:
    return _FORMATS.get(media.media_type or type_by_suffix(media.url or "") or "")


class BlockWriter:
    """Writes the blocks of one request. With `tools_as_text`, earlier calls and their results are told in words."""

    def __init__(self, destination: Destination, *, tools_as_text: bool) -> None:
        self._destination, self._tools_as_text = destination, tools_as_text
        self._documents: dict[str, int] = {}  # how often each name was used

    def write(self, parts: Iterable[Part]) -> list[Json]:
        """The parts as content blocks. Blank text is left out, since Bedrock refuses it."""
        blocks: list[Json] = []
        moved: list[Media] = []
        for part in parts:
            if type(part) is Text:
                if part.text and not part.text.isspace():
                    blocks.append(marked({"text": part.text}, part.cache))
            elif type(part) is Media:
                blocks.append(marked(self._media(part), part.cache))
            elif type(part) is Reasoning:
                blocks += self._reasoning(part)
            elif isinstance(part, ToolCall | ToolResult) and self._tools_as_text:
                self._destination.note("sent earlier tool calls and results as text")
                blocks += self.write(_in_words(part))
            elif type(part) is ToolCall:
                call = {"toolUseId": part.id, "name": part.name, "input": call_input(part, self._destination)}
                blocks.append(marked({"toolUse": call}, part.cache))
            elif type(part) is ToolResult:
                if any(type(inner) is Media and inner.kind == "audio" for inner in part.content):  # no result holds it
                    part, media = split_media(part)
                    moved += media
                blocks.append(self._result(part))
        return blocks + self.write(moved) if moved else blocks

    def _result(self, result: ToolResult) -> Json:
        content, cache = self.write(result.content), result.cache
        for inner in content:  # a cache point cannot stand inside a result
            cache = inner.pop("cache_control", cache)
        status = "error" if result.is_error else None
        fields = present(toolUseId=result.call_id, content=content or [{"text": NOTHING_SAID}], status=status)
        return marked({"toolResult": fields}, cache)

    def _media(self, media: Media) -> Json:
        if media.detail not in (None, "auto"):
            self._destination.note("dropped image detail")
        name = self._document_name(media.name) if media.kind == "document" else None
        source = {"bytes": media.data} if media.url is None else {"s3Location": {"uri": media.url}}
        return {media.kind: present(format=_format(media), name=name, source=source)}

    def _document_name(self, given: str | None) -> str:
        """A name for a document that is unique in the request, and has only characters that Bedrock takes."""
        name = _NOT_IN_A_NAME.sub(" ", (given or "")[:180]).strip() or "Document"
        while count := self._documents.get(name):
            self._documents[name] += 1
            name = f"{name[:180].rstrip()} ({count + 1})"
        self._documents[name] = 1
        if given and name != given:
            self._destination.note("renamed documents")
        return name

    def _reasoning(self, reasoning: Reasoning) -> list[Json]:
        state = reasoning.state or {}
        if "data" in state:
            return [{"reasoningContent": {"redactedContent": state["data"]}}]
        if "signature" in state or (reasoning.text.strip() and self._destination.quirks.model_family != "claude"):
            signed = present(text=reasoning.text, signature=state.get("signature"))
            return [{"reasoningContent": {"reasoningText": signed}}]
        self._destination.note("dropped reasoning that has no signature")
        return []


def _in_words(part: ToolCall | ToolResult) -> list[Part]:
    if isinstance(part, ToolCall):
        return [Text(f"Called tool {part.name} (call {part.id}) with: {part.arguments}", part.cache)]
    return [
        Text(f"{'Error from' if part.is_error else 'Result of'} tool call {part.call_id}:", part.cache),
        *part.content,
    ]
