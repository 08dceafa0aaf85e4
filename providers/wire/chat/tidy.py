"""Rewrites what a Chat client plainly means in Chat's own spelling. Cursor, for one, sends those of two others."""

from collections.abc import Iterator
from typing import Any

from providers.wire import tidying
from providers.wire.json import Json, object_at, present, without
from providers.wire.media_types import as_image_url, true_type, with_true_type
from providers.wire.tidying import arguments_text, objects

_FOREIGN_PARTS = ("tool_use", "tool_result", "image", "document", "input_text", "output_text", "input_image")


def tidy(body: Json, adjusted: list[str]) -> None:
    if "input" in body and not body.get("messages"):
        _from_responses(body, adjusted)
    if type(messages := body.get("messages")) is list:
        if body.get("system") and isinstance(body["system"], str | list):
            messages.insert(0, {"role": "system", "content": body.pop("system")})
            adjusted.append("sent system as a message")
        if _tidy_parts(messages, adjusted):
            body["messages"] = [own for message in messages for own in _own_messages(message)]
            adjusted.append(tidying.RESPELLED_MESSAGES)
            _tidy_parts(body["messages"], adjusted)
    if "tools" in body:
        tidying.respell_tools(body, _own_tool, adjusted)
    if (choice := body.get("tool_choice")) and (own := _own_choice(choice)) != choice:
        if type(choice) is dict and choice.get("disable_parallel_tool_use"):
            body["parallel_tool_calls"] = False
        body["tool_choice"] = own
        adjusted.append(tidying.RESPELLED_CHOICE)
    if "stop_sequences" in body:
        tidying.rename(body, "stop_sequences", "stop", adjusted)


def _tidy_parts(messages: list[Any], adjusted: list[str]) -> bool:
    """Corrects the types of media, and says whether any part is another protocol's."""
    foreign = False
    for message in messages:
        if type(message) is not dict or type(content := message.get("content")) is str or content is None:
            continue
        if type(content) is not list or (content and type(content[0]) is not dict) or message.get("role") == "tool":
            content = message["content"] = tidying.as_content(content, message.get("role") == "tool", adjusted)
        for part in content if type(content) is list else ():
            if type(part) is dict and (kind := part.get("type")) != "text":
                foreign = foreign or kind in _FOREIGN_PARTS
                _correct_media(part, adjusted)
    return foreign


def _correct_media(part: Json, adjusted: list[str]) -> None:
    match part:
        case {"image_url": {"url": str(url)} as image}:
            image["url"] = as_image_url(url, adjusted)
        case {"image_url": str(url)}:
            part["image_url"] = as_image_url(url, adjusted)
        case {"file": {"file_data": str(url)} as file}:
            file["file_data"] = with_true_type(url, adjusted)
        case {"input_audio": {"data": str(data), "format": str(label)} as audio}:
            audio["format"] = true_type(f"audio/{label}", data, adjusted).partition("/")[2]


def _own_messages(message: Any) -> Iterator[Any]:
    """A message in Chat's spelling, after a tool message for each result that it holds."""
    if type(message) is not dict or type(message.get("content")) is not list:
        yield message
        return
    parts, calls, answered = [], [], False
    for part in message["content"]:
        match part:
            case {"type": "tool_use", "id": call_id, "name": name}:
                calls.append(_call(call_id, name, part.get("input")))
            case {"type": "tool_result", "tool_use_id": call_id}:
                content, answered = part.get("content") or "", True
                inner = list(map(_own_part, objects(content))) if type(content) is list else [_text(content)]
                parts += [each for each in inner if each.get("type") != "text"]  # a tool message holds only text
                text = "\n".join(str(each.get("text")) for each in inner if each.get("type") == "text")
                text = f"Error: {text}" if part.get("is_error") else text
                marked = [_text(text) | {"cache_control": mark}] if (mark := part.get("cache_control")) else text
                yield {"role": "tool", "tool_call_id": call_id, "content": marked}
            case _:
                parts.append(_own_part(part) if type(part) is dict else part)
    if calls:
        yield message | {"content": parts or None, "tool_calls": objects(message.get("tool_calls")) + calls}
    elif parts or not answered:
        yield message | {"content": parts}


def _own_part(part: Json) -> Json:
    mark = present(cache_control=part.get("cache_control"))
    match part:
        case {"type": "input_text" | "output_text", "text": text}:
            return _text(text) | mark
        case {"type": "image" | "input_image"} if url := tidying.image_url_of(part):
            return {"type": "image_url", "image_url": present(url=url, detail=part.get("detail"))} | mark
        case {"type": "document", "source": {"type": "text", "data": text}}:
            return _text(text) | mark
        case {"type": "document", "source": {"media_type": str(media_type), "data": str(data)}}:
            file = {"filename": part.get("title") or "document.pdf", "file_data": f"data:{media_type};base64,{data}"}
            return {"type": "file", "file": file} | mark
    return part


def _text(text: object) -> Json:
    return {"type": "text", "text": text if isinstance(text, str) else arguments_text(text)}


def _call(call_id: object, name: object, arguments: object) -> Json:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments_text(arguments)}}


def _own_tool(tool: Json) -> Json | None:
    if "function" in tool and "input_schema" not in object_at(tool, "function"):
        return None
    if function := tidying.function_of(tool):
        return present(type="function", function=function, cache_control=tool.get("cache_control"))
    if tool.get("type") != "custom" or "name" not in tool:
        return None
    custom = without(tool, "type")
    if "definition" in (grammar := object_at(tool, "format")):
        custom["format"] = {"type": "grammar", "grammar": without(grammar, "type")}
    return {"type": "custom", "custom": custom}


def _own_choice(choice: object) -> object:
    match choice:
        case "any" | {"function": _}:  # the first is Mistral's own word
            return choice
        case {"type": "allowed_tools", **rest}:
            allowed = object_at(choice, "allowed_tools") or rest  # type: ignore[arg-type]
            tools = [_own_tool(tool) or tool for tool in objects(allowed.get("tools"))]
            return {"type": "allowed_tools", "allowed_tools": {"mode": allowed.get("mode") or "auto", "tools": tools}}
    if (meant := tidying.choice_of(choice)) is None:
        return choice
    return {"type": "function", "function": {"name": meant.forced}} if meant.forced else meant.mode


def _from_responses(body: Json, adjusted: list[str]) -> None:
    """Rewrites a Responses request, unless it has an item or a stored history that Chat has no place for."""
    given = body["input"]
    items = [{"role": "user", "content": given}] if isinstance(given, str) else objects(given)
    messages: list[Json] = [{"role": "system", "content": body["instructions"]}] if body.get("instructions") else []
    for item in items:
        match item:
            case {"role": role, "content": content}:
                messages.append({"role": role, "content": content})
            case {"type": "function_call", "call_id": call_id, "name": name}:
                if not messages or messages[-1]["role"] != "assistant":
                    messages.append({"role": "assistant", "content": None})
                messages[-1].setdefault("tool_calls", []).append(_call(call_id, name, item.get("arguments")))
            case {"type": "function_call_output", "call_id": call_id, "output": output}:
                messages.append({"role": "tool", "tool_call_id": call_id, "content": output})
            case {"type": "reasoning"}:
                adjusted.append("dropped reasoning")
            case _:
                return
    if body.get("previous_response_id") or body.get("conversation"):
        return
    text, reasoning = object_at(body, "text"), object_at(body, "reasoning")
    output = object_at(text, "format") or None
    if output and output.get("type") == "json_schema":
        output = {"type": "json_schema", "json_schema": without(output, "type")}
    adjusted += [f"dropped {name}" for name in ("include", "truncation") if body.get(name)]
    adjusted += [f"dropped reasoning.{name}" for name in reasoning if name != "effort"]
    for name in ("input", "instructions", "text", "reasoning", "include", "truncation"):
        body.pop(name, None)
    body |= present(response_format=output, verbosity=text.get("verbosity"), reasoning_effort=reasoning.get("effort"))
    body["messages"] = messages
    tidying.rename(body, "max_output_tokens", "max_completion_tokens", adjusted)
    adjusted.append(tidying.RESPELLED_MESSAGES)
