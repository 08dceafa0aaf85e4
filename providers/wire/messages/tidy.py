"""Rewrites what a Messages client plainly means in Messages' own spelling."""

from typing import Any

from providers.wire import tidying
from providers.wire.conversation import Media
from providers.wire.json import Json, parse_object, present, without
from providers.wire.media_types import true_type, unwrapped
from providers.wire.messages.blocks_out import RAW_ARGUMENTS
from providers.wire.tidying import objects


def tidy(body: Json, adjusted: list[str]) -> None:
    messages = body.get("messages") or []
    if type(messages) is list:
        for index, message in enumerate(messages):
            if type(message) is not dict:
                continue
            if len(message) > 2 or message.get("role") == "developer":
                message = messages[index] = _own_message(message, adjusted)
            if type(content := message.get("content")) is dict:
                content = message["content"] = tidying.as_content(content, False, adjusted)
            if type(content) is list:
                _tidy_blocks(content, adjusted)
        _place_system(body, messages, adjusted)
    if "tools" in body:
        tidying.respell_tools(body, _own_tool, adjusted)
    match choice := body.get("tool_choice"):
        case str() | {"type": "function" | "required"} if meant := tidying.choice_of(choice):
            mode = "any" if meant.mode == "required" else meant.mode
            body["tool_choice"] = {"type": "tool", "name": meant.forced} if meant.forced else {"type": mode}
            adjusted.append(tidying.RESPELLED_CHOICE)


def _own_message(message: Json, adjusted: list[str]) -> Json:
    match message:
        case {"role": "developer"}:
            own = message | {"role": "system"}
        case {"role": "tool", "tool_call_id": call_id}:
            result = present(type="tool_result", tool_use_id=call_id, content=message.get("content"))
            own = {"role": "user", "content": [result]}
        case {"tool_calls": list(calls)} if all(type(call) is dict and "function" in call for call in calls):
            content = _blocks(message.get("content")) + list(map(_tool_use, calls))
            own = without(message, "tool_calls") | {"content": content}
        case _:
            return message
    adjusted.append(tidying.RESPELLED_MESSAGES)
    return own


def _tool_use(call: Json) -> Json:
    function = call["function"] if type(call["function"]) is dict else {}
    text = tidying.arguments_text(function.get("arguments") or {})
    arguments = {RAW_ARGUMENTS: text} if (parsed := parse_object(text)) is None else parsed
    return {"type": "tool_use", "id": call.get("id"), "name": function.get("name"), "input": arguments}


def _tidy_blocks(blocks: list[Any], adjusted: list[str]) -> None:
    for block in blocks:
        if type(block) is not dict or (kind := block.get("type")) == "text" or kind == "tool_use":
            continue
        if kind == "tool_result":
            if type(inner := block.get("content")) is not str and inner is not None:
                inner = block["content"] = tidying.as_content(inner, True, adjusted)
                _tidy_blocks(inner if type(inner) is list else [], adjusted)
            continue
        if kind == "image_url" and (url := tidying.image_url_of(block)):
            image = Media.from_url("image", url)
            source = present(url=image.url, media_type=image.media_type, data=image.data)
            block |= {"type": "image", "source": {"type": "url" if image.url else "base64", **source}}
            del block["image_url"]
            adjusted.append(tidying.RESPELLED_MESSAGES)
        match block:
            case {"source": {"type": "base64", "data": str(data)} as given}:
                given["data"] = unwrapped(data, adjusted)
                label = str(given.get("media_type"))
                if (shown := true_type(label, data, adjusted)) != label:
                    given["media_type"] = shown
                    block["type"] = "image" if shown.startswith("image/") and "title" not in block else block["type"]


def _place_system(body: Json, messages: list[Any], adjusted: list[str]) -> None:
    """Moves leading system messages to `system`. With no other message, the system prompt becomes the user's."""
    leading = 0
    for message in messages:
        if type(message) is not dict or message.get("role") != "system" or message.keys() != {"role", "content"}:
            break
        leading += 1
    if leading:
        moved = [block for message in messages[:leading] for block in _blocks(message["content"])]
        body["system"] = _blocks(body.get("system")) + moved
        del messages[:leading]
        adjusted.append("moved leading system messages to system")
    if not messages and body.get("system"):
        body["messages"] = [{"role": "user", "content": body.pop("system")}]
        adjusted.append(tidying.SYSTEM_ALONE)


def _blocks(content: object) -> list[Json]:
    return [{"type": "text", "text": content}] if content and isinstance(content, str) else objects(content)


def _own_tool(tool: Json) -> Json | None:
    if "input_schema" in tool and tool.get("type") != "function":
        return None
    if tool.keys().isdisjoint(("type", "parameters", "inputSchema")) or not (function := tidying.function_of(tool)):
        return None
    schema = function.pop("parameters", None) or {"type": "object"}
    return function | present(input_schema=schema, cache_control=tool.get("cache_control"))
