"""What each protocol's `tidy` shares.

Clients mix the protocols' spellings, declare a tool twice and mislabel media. Tidying rewrites what a client plainly
means in its own protocol's spelling, in place and before anything else reads the body, and names each change. The body
has not been checked yet, so whatever is not recognised is left for the outline or the target to refuse.
"""

from collections.abc import Callable
from typing import Any

from providers.wire.conversation import ToolChoice
from providers.wire.json import Json, present, to_text, without

RESPELLED_TOOLS = "respelled tools written for another protocol"
RESPELLED_CHOICE = "respelled tool_choice"
RESPELLED_MESSAGES = "respelled messages written for another protocol"
SYSTEM_ALONE = "system prompt sent as user text, as there is no other message"
_PARTS = ("text", "image", "image_url", "document", "file", "input_audio", "tool_result", "tool_use")
_MODES = {
    "auto": ToolChoice("auto"),
    "none": ToolChoice("none"),
    "any": ToolChoice("required"),
    "required": ToolChoice("required"),
}


def objects(value: object) -> list[Json]:
    """The objects in a list, or none if it is no list."""
    return [item for item in value if type(item) is dict] if type(value) is list else []


def function_of(tool: Json) -> Json | None:
    """A function tool in any protocol's spelling, as the fields that OpenAI gives it."""
    given = tool["function"] if type(tool.get("function")) is dict else tool
    kind = tool.get("type")
    if "name" not in given or not (kind in (None, "function") or (kind == "custom" and "input_schema" in tool)):
        return None
    parameters = given.get("parameters", given.get("input_schema", given.get("inputSchema")))
    return present(
        name=given["name"], description=given.get("description"), parameters=parameters, strict=given.get("strict")
    )


def choice_of(choice: object) -> ToolChoice | None:
    """A tool choice in any protocol's spelling, other than a list of allowed tools."""
    match choice:
        case str(mode) | {"type": str(mode)} if mode in _MODES:
            return _MODES[mode]
        case {"function": {"name": str(name)}} | {"type": "tool" | "function", "name": str(name)}:
            return ToolChoice("required", (name,))
    return None


def respell_tools(body: Json, respelled: Callable[[Json], Json | None], adjusted: list[str]) -> None:
    """Replaces each tool for which `respelled` gives another, and declares each tool once."""
    if type(tools := body.get("tools")) is not list:
        return
    for index, tool in enumerate(tools):
        if type(tool) is dict and (own := respelled(tool)):
            tools[index] = own
            adjusted.append(RESPELLED_TOOLS)
    declare_once(tools, {}, adjusted)


def declare_once(tools: list[Any], seen: dict[str, Json], adjusted: list[str]) -> None:
    """Removes each tool that repeats an earlier one. Two different tools of one name stay, and are refused later."""
    kept = []
    for tool in tools:
        if type(tool) is dict:
            named = tool.get("function") or tool.get("custom") or tool
            name = (named.get("name") or tool.get("type")) if type(named) is dict else None
            first = seen.setdefault(name, tool) if type(name) is str else tool
            if first is not tool and without(first, "cache_control") == without(tool, "cache_control"):
                first |= tool  # clients put their cache mark on the last tool
                adjusted.append("dropped a repeated tool")
                continue
        kept.append(tool)
    tools[:] = kept


def rename(body: Json, old: str, new: str, adjusted: list[str]) -> None:
    if old in body and body.get(new) is None:
        body[new] = body.pop(old)
        adjusted.append(f"sent {old} as {new}")


def as_content(content: Any, is_result: bool, adjusted: list[str]) -> Any:
    """Content as text or a list of parts, given a tool's result as bare JSON, a lone part, or a list of strings."""
    items = content if type(content) is list else [content]
    if all(type(item) is dict and item.get("type") in _PARTS for item in items):
        if items is not content:
            adjusted.append("sent a lone part as a list")
        return items
    if is_result and (type(content) is not list or not any(type(item) is dict and "type" in item for item in items)):
        adjusted.append("sent a tool's result as JSON text")
        return to_text(content)
    if all(type(item) is str for item in items):
        adjusted.append("sent strings as text parts")
        return [{"type": "text", "text": item} for item in items]
    return content


def image_url_of(part: Json) -> str | None:
    """The URL of an image part in any protocol's spelling."""
    match part:
        case {"image_url": str(url) | {"url": str(url)}} | {"type": "image", "source": {"url": str(url)}}:
            return url
        case {"type": "image", "source": {"media_type": str(media_type), "data": str(data)}}:
            return f"data:{media_type};base64,{data}"
    return None


def arguments_text(arguments: object) -> str:
    return arguments if isinstance(arguments, str) else to_text(arguments or {})
