"""What OpenAI's Responses API refuses."""

from tests.support.fake.chat_rules import at_most, is_string, name_shape, one_of
from tests.support.fake.exchange import names, require

FIELDS = names(
    """access_programs background background_options client_metadata context_management conversation image include
    input instructions max_output_tokens max_tool_calls metadata model moderation parallel_tool_calls
    previous_response_id prompt prompt_cache_key prompt_cache_options prompt_cache_retention reasoning
    safety_identifier service_tier storage_routing store stream stream_options temperature text tool_choice
    tools top_logprobs top_p truncation user"""
)
INPUT_PARTS = {"input_text", "input_image", "input_file", "input_audio"}
ID_PREFIXES = {"message": "msg", "reasoning": "rs", "function_call": "fc"}
CALLS = ("function_call", "custom_tool_call")
OUTPUTS = ("function_call_output", "custom_tool_call_output")


def check(request, signer):
    body = request.json
    for name in body:
        require(name in FIELDS, f"Unknown parameter: '{name}'.", code="unknown_parameter")
    require(body.get("model"), "Missing required parameter: 'model'.", code="missing_required_parameter")
    require(body.get("input"), "Missing required parameter: 'input'.", code="missing_required_parameter")
    limit = body.get("max_output_tokens")
    require(
        limit is None or limit >= 16,
        f"Invalid 'max_output_tokens': integer below minimum value. Expected a value >= 16, but got {limit} instead.",
        code="integer_below_min_value",
    )
    output_format = (body.get("text") or {}).get("format") or {}
    if output_format.get("type") == "json_schema":
        name_shape("text.format.name", output_format["name"], 64)
    for index, tool in enumerate(body.get("tools") or []):
        if tool["type"] in ("function", "custom"):
            name_shape(f"tools[{index}].name", tool["name"], 128)
    if isinstance(body["input"], list):
        _items(body, [{"type": "message"} | item for item in body["input"]], signer)


def _items(body, items, signer):
    for index, item in enumerate(items):
        place, kind = f"input[{index}]", item["type"]
        if item.get("id") and kind in ID_PREFIXES:
            require(
                item["id"].startswith(ID_PREFIXES[kind]),
                f"Invalid '{place}.id': '{item['id']}'. Expected an ID that begins with '{ID_PREFIXES[kind]}'.",
            )
            at_most(f"{place}.id", item["id"], 64)
        if kind == "message":
            one_of(f"{place}.role", item["role"], {"system", "developer", "user", "assistant"})
            allowed = {"output_text", "refusal"} if item["role"] == "assistant" else INPUT_PARTS
            _content(f"{place}.content", item["content"], allowed)
        elif kind == "reasoning":
            _reasoning(place, item, items[index + 1 : index + 2], body, signer)
        elif kind in OUTPUTS:
            _content(f"{place}.output", item["output"], INPUT_PARTS)
        elif kind in CALLS:
            require(item["call_id"], f"Invalid '{place}.call_id': empty string.")
            at_most(f"{place}.call_id", item["call_id"], 64)
            name_shape(f"{place}.name", item["name"], 128)
            is_string(f"{place}.arguments", item["arguments" if kind == "function_call" else "input"])
    _pairing(items, stateful=bool(body.get("previous_response_id") or body.get("conversation")))


def _content(place, content, allowed):
    if not isinstance(content, list):
        return is_string(place, content)
    for index, part in enumerate(content):
        one_of(f"{place}[{index}].type", part["type"], allowed)
    return None


def _reasoning(place, item, following, body, signer):
    require(isinstance(item.get("summary"), list), f"Missing required parameter: '{place}.summary'.")
    if item.get("encrypted_content"):
        require(
            item["encrypted_content"] in signer.issued,
            f"The encrypted content for item {item.get('id')} could not be verified.",
            code="invalid_encrypted_content",
        )
    else:
        require(
            item.get("id") and body.get("store") is not False,
            f"Item with id '{item.get('id')}' not found. Items are not persisted when `store` is set to false.",
            status=404,
            code="not_found",
        )
    require(
        any(
            after.get("role") == "assistant" or after["type"] == "reasoning" or after["type"].endswith("_call")
            for after in following
        ),
        f"Item '{item.get('id')}' of type 'reasoning' was provided without its required following item.",
    )


def _pairing(items, stateful):
    waiting = []
    for item in items:
        if item["type"] in CALLS:
            waiting.append(item["call_id"])
        elif item["type"] in OUTPUTS and item["call_id"] in waiting:
            waiting.remove(item["call_id"])
        elif item["type"] in OUTPUTS:
            require(stateful, f"No tool call found for function call output with call_id {item['call_id']}.")
    require(not waiting, f"No tool output found for function call {', '.join(waiting)}.")
