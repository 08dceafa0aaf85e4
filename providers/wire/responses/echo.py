"""The settings that a response repeats from its request, in the form that the Open Responses schema demands."""

from providers.wire.json import Json, object_at

# What a response says of each setting that its request left out, or that does not cross to another protocol.
DEFAULTS: Json = {
    "background": False,
    "frequency_penalty": 0,
    "instructions": None,
    "max_output_tokens": None,
    "max_tool_calls": None,
    "metadata": {},
    "parallel_tool_calls": True,
    "presence_penalty": 0,
    "previous_response_id": None,
    "prompt_cache_key": None,
    "reasoning": None,
    "safety_identifier": None,
    "service_tier": "default",
    "store": True,
    "temperature": 1,
    "text": {"format": {"type": "text"}},
    "tool_choice": "auto",
    "tools": [],
    "top_logprobs": 0,
    "top_p": 1,
    "truncation": "disabled",
}
_NUMBER = (int, float)
_AS_GIVEN: dict[str, type | tuple[type, ...]] = {
    "frequency_penalty": _NUMBER,
    "instructions": str,
    "max_output_tokens": int,
    "metadata": dict,
    "parallel_tool_calls": bool,
    "presence_penalty": _NUMBER,
    "prompt_cache_key": str,
    "store": bool,
    "temperature": _NUMBER,
    "top_p": _NUMBER,
}
_EFFORTS = ("none", "low", "medium", "high", "xhigh")
_SUMMARIES = ("auto", "concise", "detailed")
_FUNCTION = {"type": "function", "description": None, "parameters": None, "strict": None}


def settings_of(body: Json) -> Json:
    """The fields of a request that `echo` reads. They outlive the body."""
    return {name: value for name, value in body.items() if name in DEFAULTS}


def echo(settings: Json) -> Json:
    """What a response says in place of the `DEFAULTS`, given the settings of a request that has an outline."""
    echoed = {name: value for name, value in settings.items() if isinstance(value, _AS_GIVEN.get(name, ()))}
    if tools := settings.get("tools"):
        echoed["tools"] = [_FUNCTION | tool if _is_function(tool) else tool for tool in tools if _crosses(tool)]
    if choice := settings.get("tool_choice"):
        echoed["tool_choice"] = choice if isinstance(choice, str) else _choice(choice)
    if reasoning := object_at(settings, "reasoning"):
        effort, summary = reasoning.get("effort"), reasoning.get("summary")
        echoed["reasoning"] = {
            "effort": effort if effort in _EFFORTS else None,
            "summary": summary if summary in _SUMMARIES else None,
        }
    if output := object_at(object_at(settings, "text"), "format"):
        echoed["text"] = {"format": _format(output)}
    return echoed


def _is_function(tool: Json) -> bool:
    return bool(tool.get("type", "function") == "function")


def _crosses(tool: Json) -> bool:
    """Whether the model is offered the tool. Those that the provider would run are dropped in translation."""
    return _is_function(tool) or tool["type"] in ("custom", "namespace") or tool.get("execution") == "client"


def _choice(choice: Json) -> Json | str:
    if choice.get("type") == "allowed_tools":
        allowed = [{"type": "function"} | tool for tool in choice.get("tools") or () if _crosses(tool)]
        return {"mode": "required"} | choice | {"tools": allowed} if allowed else "auto"
    return {"type": "function"} | choice if _crosses(choice) or choice["type"] == "tool_search" else "auto"


def _format(given: Json) -> Json:
    if given.get("type") != "json_schema":
        return {"type": "json_object" if given.get("type") == "json_object" else "text"}
    return {
        "type": "json_schema",
        "name": given.get("name") or "response",
        "description": given.get("description"),
        "schema": None,  # Open Responses allows nothing else here
        "strict": bool(given.get("strict")),
    }
