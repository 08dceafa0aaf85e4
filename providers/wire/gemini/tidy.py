"""Rewrites what a Gemini client plainly means as Gemini takes it."""

from providers.wire import tidying
from providers.wire.gemini.spelling import listed, spelled
from providers.wire.json import Json, object_at, present, without
from providers.wire.media_types import true_type


def tidy(body: Json, adjusted: list[str]) -> None:
    if not body.get("contents") and (system := object_at(body, field := spelled(body, "system_instruction"))):
        body["contents"] = [system | {"role": "user"}]
        del body[field]
        adjusted.append(tidying.SYSTEM_ALONE)
    for content in listed(body.get("contents")):
        if type(content) is not dict:
            continue
        if content.get("role") == "assistant":
            content["role"] = "model"
            adjusted.append(tidying.RESPELLED_MESSAGES)
        for part in parts if type(parts := content.get("parts")) is list else (parts,):
            if type(part) is dict and "text" not in part and "functionCall" not in part:
                _correct_media(part, adjusted)
    seen: dict[str, Json] = {}
    emptied = False
    for tool in tidying.objects(listed(body.get("tools"))):
        if function := tidying.function_of(tool):
            tool.clear()
            schema = present(parametersJsonSchema=function.get("parameters"))
            tool["functionDeclarations"] = [without(function, "parameters", "strict") | schema]
            adjusted.append(tidying.RESPELLED_TOOLS)
        if type(declared := tool.get(field := spelled(tool, "function_declarations"))) is list and declared:
            tidying.declare_once(declared, seen, adjusted)
            if not declared:
                del tool[field]
                emptied = True
    if emptied:  # Gemini refuses a tool with nothing in it
        body["tools"] = [tool for tool in body["tools"] if tool != {}]


def _correct_media(part: Json, adjusted: list[str]) -> None:
    if type(result := part.get("functionResponse") or part.get("function_response")) is dict:
        if "parts" in result:
            for inner in tidying.objects(listed(result["parts"])):
                _correct_media(inner, adjusted)
    elif type(blob := part.get("inlineData") or part.get("inline_data")) is dict:
        label = str(blob.get(field := spelled(blob, "mime_type")))
        if type(data := blob.get("data")) is str and (shown := true_type(label, data, adjusted)) != label:
            blob[field] = shown
