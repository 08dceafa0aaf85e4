"""Rewrites what a Responses client plainly means in Responses' own spelling."""

from collections.abc import Iterator
from typing import Any

from providers.wire import tidying
from providers.wire.json import Json, object_at, present, without
from providers.wire.media_types import as_image_url, with_true_type
from providers.wire.tidying import objects

_STORED = ("previous_response_id", "conversation", "prompt")


def tidy(body: Json, adjusted: list[str]) -> None:
    if "messages" in body:
        tidying.rename(body, "messages", "input", adjusted)
    if type(items := body.get("input")) is list and _tidy_items(items, adjusted):
        body["input"] = [own for item in items for own in _own_items(item)]
        adjusted.append(tidying.RESPELLED_MESSAGES)
    elif not items and body.get("instructions") and body.keys().isdisjoint(_STORED):
        body["input"] = [{"role": "developer", "content": body.pop("instructions")}]
        adjusted.append("sent instructions as input, as there is no other")
    if "tools" in body:
        tidying.respell_tools(body, _own_tool, adjusted)
        for tool in objects(body["tools"]):
            if type(members := tool.get("tools")) is list:
                tidying.declare_once(members, {}, adjusted)
    if type(choice := body.get("tool_choice")) is dict and (own := _own_choice(choice)) != choice:
        body["tool_choice"] = own
        adjusted.append(tidying.RESPELLED_CHOICE)
    for name in ("max_completion_tokens", "max_tokens"):
        tidying.rename(body, name, "max_output_tokens", adjusted)
    if "response_format" in body and isinstance(body.get("text") or {}, dict):
        given = object_at(body, "response_format")
        if given and "format" not in (text := object_at(body, "text")):
            body["text"] = text | {"format": without(given, "json_schema") | object_at(given, "json_schema")}
            del body["response_format"]
            adjusted.append("sent response_format as text.format")
    if body.get("reasoning_effort") and not body.get("reasoning"):
        body["reasoning"] = {"effort": body.pop("reasoning_effort")}
        adjusted.append("sent reasoning_effort as reasoning.effort")


def _tidy_items(items: list[Any], adjusted: list[str]) -> bool:
    """Tidies each item's parts, and says whether any item is one of Chat's tool messages."""
    foreign = False
    for item in items:
        if type(item) is not dict:
            continue
        if "tool_calls" in item or "tool_call_id" in item:
            foreign = True
        if type(parts := item.get("content") or item.get("output")) is list:
            for part in parts:
                if type(part) is dict and (kind := part.get("type")) != "input_text" and kind != "output_text":
                    _tidy_part(part, item, adjusted)
    return foreign


def _tidy_part(part: Json, item: Json, adjusted: list[str]) -> None:
    if part.get("type") == "text" and "role" in item:
        part["type"] = "output_text" if item["role"] == "assistant" else "input_text"
        adjusted.append(tidying.RESPELLED_MESSAGES)
    elif url := tidying.image_url_of(part):
        if part.get("type") in ("image", "image_url") or part.get("image_url") != url:
            part |= {"type": "input_image", "detail": object_at(part, "image_url").get("detail") or "auto"}
            part.pop("source", None)
            adjusted.append(tidying.RESPELLED_MESSAGES)
        part["image_url"] = as_image_url(url, adjusted)
    elif type(data := part.get("file_data")) is str:
        part["file_data"] = with_true_type(data, adjusted)


def _own_items(item: Any) -> Iterator[Any]:
    match item:
        case {"role": "tool", "tool_call_id": call_id}:
            yield {"type": "function_call_output", "call_id": call_id, "output": item.get("content") or ""}
        case {"role": "assistant", "tool_calls": calls}:
            if item.get("content"):
                yield without(item, "tool_calls")
            for call in objects(calls):
                function = object_at(call, "function")
                arguments = tidying.arguments_text(function.get("arguments"))
                yield present(
                    type="function_call", call_id=call.get("id"), name=function.get("name"), arguments=arguments
                )
        case _:
            yield item


def _own_tool(tool: Json) -> Json | None:
    if "function" not in tool and "input_schema" not in tool and "inputSchema" not in tool:
        return None
    function = tidying.function_of(tool)
    # In the other protocols a tool is not strict unless it says so.
    return function and {"type": "function", "strict": False} | function


def _own_choice(choice: Json) -> object:
    if choice.get("type") == "allowed_tools":
        allowed = object_at(choice, "allowed_tools") or choice
        tools = [_own_choice(tool) for tool in objects(allowed.get("tools"))]
        return {"type": "allowed_tools", "mode": allowed.get("mode") or "auto", "tools": tools}
    if (choice.get("type") == "function" and "name" in choice) or not (meant := tidying.choice_of(choice)):
        return choice
    return {"type": "function", "name": meant.forced} if meant.forced else meant.mode
