"""The content blocks of a Messages request, read as neutral parts."""

from typing import Any

from msgspec.structs import replace

from providers.wire.conversation import Media, MediaKind, Part, Reasoning, Text, ToolCall, ToolResult, kind_of
from providers.wire.envelope import unseal
from providers.wire.errors import InvalidRequest, Unsupported
from providers.wire.json import Json, Shape, to_text


class _Source(Shape):
    type: str
    media_type: str | None = None
    data: str | None = None
    url: str | None = None
    content: "str | list[Block] | None" = None


class Block(Shape):
    """The fields of every kind of block. Kinds that only Anthropic reads must fit too, to be refused by name."""

    type: str
    text: str | None = None
    cache_control: Json | None = None
    citations: Any = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    tool_use_id: str | None = None
    content: "str | list[Block] | Json | None" = None
    is_error: bool | None = None
    status: str | None = None
    thinking: str | None = None
    signature: str | None = None
    source: _Source | str | None = None
    title: str | None = None
    context: str | None = None
    tool_name: str | None = None
    tool: Json | None = None
    transformations: Any = None
    toolset_name: Any = None


_READABLE = {"text", "tool_use", "tool_result", "image", "document", "search_result", "tool_reference"}


def read_parts(content: str | list[Block], index: int, dropped: list[str]) -> tuple[Part, ...]:
    """The content of `messages[index]`."""
    if isinstance(content, str):
        return (Text(content),)
    parts: list[Part] = []
    for at, block in enumerate(content):
        kind = block.type
        if block.toolset_name:
            dropped.append("toolset_name")
        if kind == "text" and block.text is not None and not block.citations:
            parts.append(Text(block.text, block.cache_control))
        elif kind == "tool_use" and block.id is not None and block.name:
            parts.append(ToolCall(block.id, block.name, to_text(block.input or {}), block.cache_control))
        elif kind == "tool_result" and block.tool_use_id is not None:
            result = _content(block.content, f"messages[{index}].content[{at}].content", dropped)
            failed = block.is_error or block.status == "failed"
            parts.append(ToolResult(block.tool_use_id, result, failed, block.cache_control))
        elif kind in ("thinking", "redacted_thinking"):
            parts += unseal(block.signature) or (Reasoning(block.thinking or ""),)
        else:
            parts += _block(block, f"messages[{index}].content[{at}]", dropped)
    return tuple(parts)


def _content(content: str | list[Block] | Json | None, place: str, dropped: list[str]) -> tuple[Text | Media, ...]:
    if isinstance(content, str):
        return (Text(content),)
    if isinstance(content, dict):
        raise InvalidRequest(f"Expected `str | array`, got `object` - at `{place}`")
    return tuple(part for at, block in enumerate(content or ()) for part in _block(block, f"{place}[{at}]", dropped))


def _block(block: Block, place: str, dropped: list[str]) -> list[Text | Media]:
    if block.citations and block.citations != {"enabled": False}:
        dropped.append("citations")
    if block.transformations:
        dropped.append("transformations")
    parts: list[Text | Media]
    match block:
        case Block(type="text", text=str(text)):
            return [Text(text, block.cache_control)]
        case Block(type="image" | "document", source=_Source() as source):
            parts = _attachment(block, source, place, dropped)
        case Block(type="search_result", source=str(origin)):
            heading = Text(f"{block.title or 'Search result'} ({origin}):")
            parts = [heading, *_content(block.content, f"{place}.content", dropped)]
        case (
            Block(type="tool_reference", tool_name=str(name))
            | Block(type="tool_addition", tool={"type": "tool_reference", "name": str(name)})
        ):
            parts = [Text(f"The tool {name} is now available.")]  # deferred tools are declared like any other
        case Block(type=kind) if kind in _READABLE:
            raise InvalidRequest(f"The {kind} block at `{place}` lacks a required field, or is out of place.")
        case _:
            raise Unsupported(f"a block of type {block.type[:40]!r} at `{place}`")
    if block.cache_control and parts:
        parts[-1] = replace(parts[-1], cache=block.cache_control)
    return parts


def _attachment(block: Block, source: _Source, place: str, dropped: list[str]) -> list[Text | Media]:
    kind: MediaKind = "image" if block.type == "image" else "document"
    context = [Text(block.context)] if block.context else []
    heading = [Text(f"{block.title}:")] if block.title else []
    match source:
        case _Source(type="base64", media_type=str(media_type), data=str(data)):
            return [*context, Media(kind_of(media_type), media_type, data, name=block.title)]
        case _Source(type="url", url=str(url)):
            media = Media.from_url(kind, url, name=block.title)
            is_pdf = kind == "document" and media.url  # the one kind of document that may be given by URL
            return [*context, replace(media, media_type="application/pdf") if is_pdf else media]
        case _Source(type="text", data=str(text)):
            return [*heading, *context, Text(text)]
        case _Source(type="content"):
            return [*heading, *context, *_content(source.content, f"{place}.source.content", dropped)]
        case _Source(type="base64" | "url" | "text"):
            raise InvalidRequest(f"The {source.type} source at `{place}.source` lacks a required field.")
    what = "a file id" if source.type == "file" else f"a source of type {source.type[:40]!r}"
    raise Unsupported(f"{what} at `{place}`")
