"""What Chat Completions servers refuse: OpenAI itself, two stricter providers, and two chat templates on llama.cpp."""

import re

from tests.support.fake.exchange import Rejection, names, require

COMMON_FIELDS = names(
    """model messages stream stream_options max_tokens temperature top_p stop n tools tool_choice
    parallel_tool_calls response_format frequency_penalty presence_penalty prediction metadata reasoning_effort
    prompt_cache_key"""
)
OPENAI_FIELDS = COMMON_FIELDS | names(
    """audio function_call functions logit_bias logprobs max_completion_tokens modalities moderation
    prompt_cache_options prompt_cache_retention safety_identifier seed service_tier store top_logprobs user
    verbosity web_search_options"""
)
MISTRAL_FIELDS = COMMON_FIELDS | {"random_seed", "safe_prompt", "prompt_mode"}
MISTRAL_MESSAGE_FIELDS = {"role", "content", "tool_calls", "tool_call_id", "name", "prefix"}
PART_TYPES = {
    "system": {"text"},
    "developer": {"text"},
    "user": {"text", "image_url", "input_audio", "file"},
    "assistant": {"text", "refusal"},
    "tool": {"text"},
}
MISTRAL_SUCCESSORS = {
    "system": {"system", "user", "assistant"},
    "user": {"system", "user", "assistant"},
    "assistant": {"user", "assistant", "tool"},
    "tool": {"assistant", "tool"},
}


def openai(request, signer):
    body = request.json
    for name in body:
        require(name in OPENAI_FIELDS, f"Unrecognized request argument supplied: {name}")
    require(body.get("model"), "you must provide a model parameter")
    require(body.get("messages"), "Invalid 'messages': empty array. Expected an array with minimum length 1.")
    require(
        request.stream or not body.get("stream_options"),
        "The 'stream_options' parameter is only allowed when 'stream' is enabled.",
    )
    require(
        body.get("max_tokens") is None or body.get("max_completion_tokens") is None,
        "Setting 'max_tokens' and 'max_completion_tokens' at the same time is not supported.",
    )
    if isinstance(body.get("stop"), list):
        at_most("stop", body["stop"], 4)
    if (body.get("response_format") or {}).get("type") == "json_schema":
        name_shape("response_format.json_schema.name", body["response_format"]["json_schema"]["name"], 64)
    _tools(body)
    for index, message in enumerate(body["messages"]):
        _message(f"messages[{index}]", message)
    _pairing(body["messages"])


def at_most(place, value, limit):
    kind, article = ("string", "a") if isinstance(value, str) else ("array", "an")
    require(
        len(value) <= limit,
        f"Invalid '{place}': {kind} too long. Expected {article} {kind} with maximum length {limit}, "
        f"but got {article} {kind} with length {len(value)} instead.",
        code=f"{kind}_above_max_length",
    )


def name_shape(place, name, limit):
    require(
        re.fullmatch(r"[a-zA-Z0-9_-]+", name),
        f"Invalid '{place}': string does not match pattern. Expected a string that matches the pattern "
        "'^[a-zA-Z0-9_-]+$'.",
        code="invalid_value",
    )
    at_most(place, name, limit)


def one_of(place, value, allowed):
    supported = ", ".join(f"'{name}'" for name in sorted(allowed))
    require(value in allowed, f"Invalid value: '{value}'. Supported values are: {supported}. ({place})")


def is_string(place, value):
    require(isinstance(value, str), f"Invalid type for '{place}': expected a string.", code="invalid_type")


def _tools(body):
    tools = body.get("tools") or []
    require(body.get("tools") != [], "Invalid 'tools': empty array. Expected an array with minimum length 1.")
    at_most("tools", tools, 128)
    for name in ("tool_choice", "parallel_tool_calls"):
        require(
            tools or body.get(name) is None,
            f"Invalid value for '{name}': '{name}' is only allowed when 'tools' are specified.",
        )
    for index, tool in enumerate(tools):
        one_of(f"tools[{index}].type", tool["type"], {"function", "custom"})
        name_shape(f"tools[{index}].{tool['type']}.name", tool[tool["type"]]["name"], 64)


def _message(place, message):
    one_of(f"{place}.role", message["role"], PART_TYPES)
    content, calls = message.get("content"), message.get("tool_calls")
    for name in ("content", "tool_calls"):
        require(
            message.get(name) != [], f"Invalid '{place}.{name}': empty array. Expected an array with minimum length 1."
        )
    if isinstance(content, list):
        for index, part in enumerate(content):
            one_of(f"{place}.content[{index}].type", part["type"], PART_TYPES[message["role"]])
    elif content is not None or not (calls or message.get("refusal") or message.get("audio")):
        is_string(f"{place}.content", content)
    for index, call in enumerate(calls or []):
        at_most(f"{place}.tool_calls[{index}].id", call["id"], 40)
        if call["type"] == "function":
            name_shape(f"{place}.tool_calls[{index}].function.name", call["function"]["name"], 64)
            is_string(f"{place}.tool_calls[{index}].function.arguments", call["function"]["arguments"])


def _pairing(messages):
    waiting = []
    for message in [*messages, {"role": "end"}]:
        if message["role"] == "tool":
            require(
                message["tool_call_id"] in waiting,
                "Invalid parameter: messages with role 'tool' must be a response to a preceeding message with "
                "'tool_calls'.",
            )
            waiting.remove(message["tool_call_id"])
            continue
        require(
            not waiting,
            "An assistant message with 'tool_calls' must be followed by tool messages responding to each "
            f"'tool_call_id'. The following tool_call_ids did not have response messages: {', '.join(waiting)}",
        )
        waiting = [call["id"] for call in message.get("tool_calls") or []]


def mistral(request, signer):
    messages = request.json["messages"]
    extra = [["body", name] for name in request.json if name not in MISTRAL_FIELDS]
    for index, message in enumerate(messages):
        extra += [["body", "messages", index, name] for name in message if name not in MISTRAL_MESSAGE_FIELDS]
    if extra:
        detail = [{"type": "extra_forbidden", "loc": loc, "msg": "Extra inputs are not permitted"} for loc in extra]
        body = {"object": "error", "message": {"detail": detail}, "type": "invalid_request_error", "code": None}
        raise Rejection(f"Extra inputs are not permitted: {extra}", status=422, body=body)
    try:
        _mistral_order(messages)
        _pairing(messages)
    except Rejection as rejection:
        kind = "invalid_request_message_order"
        rejection.body = {"object": "error", "message": str(rejection), "type": kind, "param": None, "code": "3230"}
        raise


def _mistral_order(messages):
    previous = "system"
    for message in messages:
        role = message["role"]
        require(role in MISTRAL_SUCCESSORS[previous], f"Unexpected role '{role}' after role '{previous}'")
        for call in message.get("tool_calls") or []:
            require(
                re.fullmatch(r"[a-zA-Z0-9]{9}", call["id"]),
                f"Tool call id was {call['id']} but must be a-z, A-Z, 0-9, with a length of 9.",
            )
        previous = role
    require(
        previous in ("user", "tool"),
        f"Expected last role User or Tool (or Assistant with prefix) for serving but got {previous}",
    )


def deepseek(request, signer):
    thinking = (request.json.get("thinking") or {}).get("type") != "disabled"
    for index, message in enumerate(request.json["messages"]):
        require(
            message["role"] in ("system", "user", "assistant", "tool"),
            f"Failed to deserialize the JSON body into the target type: messages[{index}].role: unknown variant "
            f"`{message['role']}`, expected one of `system`, `user`, `assistant`, `tool`",
        )
        if thinking and message.get("tool_calls"):
            require(
                isinstance(message.get("reasoning_content"), str),
                "The reasoning_content in the thinking mode must be passed back to the API.",
            )
    _pairing(request.json["messages"])


def gemma3(request, signer):
    roles = _template_roles(request)
    turns = roles[1:] if roles[0] == "system" else roles
    if any((role == "user") != (index % 2 == 0) for index, role in enumerate(turns)):
        raise _template_error("Conversation roles must alternate user/assistant/user/assistant/...")


def qwen35(request, signer):
    roles = _template_roles(request)
    if "user" not in roles:
        raise _template_error("No user query found in messages.")
    if "system" in roles[1:]:
        raise _template_error("System message must be at the beginning.")


def _template_roles(request):
    return ["system" if message["role"] == "developer" else message["role"] for message in request.json["messages"]]


def _template_error(text):
    message = (
        "Unable to generate parser for this template. Automatic parser generation failed: \n------------\n"
        f"While executing CallExpression at line 1, column 1 in source:\n...\nError: Jinja Exception: {text}"
    )
    return Rejection(message, body={"error": {"code": 400, "message": message, "type": "invalid_request_error"}})
