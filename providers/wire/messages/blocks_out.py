"""Neutral parts, written as the content blocks of a Messages request."""

from collections.abc import Iterable

from providers.wire.conversation import Media, Part, Reasoning, Text, ToolCall, ToolResult
from providers.wire.json import Json, parse_object, present
from providers.wire.protocol import Destination

_IMAGE_TYPES = ("image/jpeg", "image/jpg", "image/png", "image/gif", "image/webp")
RAW_ARGUMENTS = "raw_arguments"


def carries(media: Media) -> bool:
    types = {"image": _IMAGE_TYPES, "document": ("application/pdf",)}.get(media.kind)
    if types is None or (media.url and not media.url.startswith(("https://", "http://"))):
        return False
    return media.media_type is None or media.media_type in types


def write_blocks(parts: Iterable[Part], destination: Destination) -> list[Json]:
    """Writes parts as content blocks. Blank text is left out, since Anthropic refuses it."""
    blocks = []
    for part in parts:
        if type(part) is Text:
            if part.text and not part.text.isspace():
                blocks.append(marked({"type": "text", "text": part.text}, part.cache))
        elif type(part) is ToolCall:
            blocks.append(marked(_call(part, destination), part.cache))
        elif type(part) is ToolResult:
            blocks.append(_result(part, destination))
        elif type(part) is Media:
            if part.detail not in (None, "auto"):
                destination.note("dropped image detail")
            blocks.append(marked(_media(part), part.cache))
        elif type(part) is Reasoning and (part.text or part.state):
            blocks.append(_thinking(part))
    return blocks


def marked(block: Json, cache: Json | None) -> Json:
    if cache:
        block["cache_control"] = cache
    return block


def call_input(call: ToolCall, destination: Destination) -> Json:
    arguments = parse_object(call.arguments)
    if arguments is None:
        destination.note(f"sent arguments that are not a JSON object as {RAW_ARGUMENTS}")
        arguments = {RAW_ARGUMENTS: call.arguments}
    return arguments


def _call(call: ToolCall, destination: Destination) -> Json:
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": call_input(call, destination)}


def _result(result: ToolResult, destination: Destination) -> Json:
    block: Json = {"type": "tool_result", "tool_use_id": result.call_id}
    content, cache = write_blocks(result.content, destination), result.cache
    for inner in content:  # a mark belongs on the result as a whole
        cache = inner.pop("cache_control", cache)
    if content:
        block["content"] = content
    if result.is_error:
        block |= {"is_error": True, "content": content or "Error"}  # an error may not be empty
    return marked(block, cache)


def _media(media: Media) -> Json:
    if media.url:
        source = {"type": "url", "url": media.url}
    else:
        media_type = "image/jpeg" if media.media_type == "image/jpg" else media.media_type
        source = present(type="base64", media_type=media_type, data=media.data)
    return present(type=media.kind, source=source, title=media.name if media.kind == "document" else None)


def _thinking(reasoning: Reasoning) -> Json:
    state = reasoning.state or {}
    if "data" in state:
        return {"type": "redacted_thinking", "data": state["data"]}
    return {"type": "thinking", "thinking": reasoning.text, "signature": state.get("signature", "")}
