"""Rewrites what a Gemini client plainly means as Gemini takes it."""

from typing import Any

from providers.wire import tidying
from providers.wire.gemini.spelling import listed, spelled
from providers.wire.json import Json, object_at
from providers.wire.media_types import true_type


def tidy(body: Json, adjusted: list[str]) -> None:
    if not body.get("contents") and (system := object_at(body, field := spelled(body, "system_instruction"))):
        body["contents"] = [system | {"role": "user"}]
        del body[field]
        adjusted.append(tidying.SYSTEM_ALONE)
    for content in listed(body.get("contents")):
        if type(content) is dict:
            if content.get("role") == "assistant":
                content["role"] = "model"
                adjusted.append(tidying.RESPELLED_MESSAGES)
            _correct_media(content.get("parts"), adjusted)
    seen: dict[str, Json] = {}
    emptied = False
    for tool in tidying.objects(listed(body.get("tools"))):
        if type(declared := tool.get(field := spelled(tool, "function_declarations"))) is list and declared:
            tidying.declare_once(declared, seen, adjusted)
            if not declared:
                del tool[field]
                emptied = True
    if emptied:  # Gemini refuses a tool with nothing in it
        body["tools"] = [tool for tool in body["tools"] if tool != {}]


def _correct_media(parts: Any, adjusted: list[str]) -> None:
    for part in parts if type(parts) is list else (parts,):
        if type(part) is not dict or "text" in part:
            continue
        if type(blob := part.get("inlineData") or part.get("inline_data")) is dict:
            label = blob.get(field := spelled(blob, "mime_type"))
            if type(data := blob.get("data")) is str and (shown := true_type(str(label), data, adjusted)) != str(label):
                blob[field] = shown
        elif type(result := part.get("functionResponse") or part.get("function_response")) is dict:
            _correct_media(result.get("parts"), adjusted)
