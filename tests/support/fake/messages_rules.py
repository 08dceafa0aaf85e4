"""What Anthropic's Messages API refuses."""

import re

from tests.support.fake.exchange import names, require

FIELDS = names(
    """model messages max_tokens system stream stop_sequences temperature top_p top_k tools tool_choice thinking
    metadata output_config output_format cache_control container context_management diagnostics inference_geo
    mcp_servers service_tier speed"""
)
TOOL_FIELDS = names(
    """type name description input_schema cache_control strict defer_loading eager_input_streaming input_examples
    allowed_callers"""
)
THINKING = ("thinking", "redacted_thinking")
USER_BLOCKS = {"text", "image", "document", "search_result", "tool_result", "container_upload"}
IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")


def check(request, signer):
    body = request.json
    require("anthropic-version" in request.headers, "anthropic-version: header is required")
    for name in body:
        require(name in FIELDS, f"{name}: Extra inputs are not permitted")
    require(body.get("model"), "model: Field required")
    require(body.get("messages"), "messages: at least one message is required")
    require(0 <= (body.get("temperature") or 0) <= 1, "temperature: range: 0..1")
    turns = _turns(body["messages"], signer)
    if request.endpoint == "generate":
        require(isinstance(body.get("max_tokens"), int), "max_tokens: Field required")
        require(
            turns[-1][1] != "assistant",
            "This model does not support assistant message prefill. The conversation must end with a user message.",
        )
        if (body.get("thinking") or {}).get("type") == "enabled":
            _budgeted_thinking(body, turns)
    system = body["system"] if isinstance(body.get("system"), list) else []
    for index, block in enumerate(system):
        require(block["type"] == "text", f"system.{index}.type: Input should be 'text'")
        _block(f"system.{index}", block, signer)
    _tools(body)
    _order(turns)
    marked = [body, *system, *(body.get("tools") or []), *(block for _, _, blocks in turns for block in blocks)]
    marked += [inner for block in marked if isinstance(block.get("content"), list) for inner in block["content"]]
    marks = sum(bool(block.get("cache_control")) for block in marked)
    require(marks <= 4, f"A maximum of 4 blocks with cache_control may be provided. Found {marks}.")


def _turns(messages, signer):
    """(index, role, blocks) for each run of one role, which the API reads as one turn."""
    turns = []
    for index, message in enumerate(messages):
        place, role, content = f"messages.{index}", message["role"], message["content"]
        require(role in ("user", "assistant", "system"), f'messages: Unexpected role "{role}".')
        for name in message:
            require(name in ("role", "content", "output_config"), f"{place}.{name}: Extra inputs are not permitted")
        require(content, f"{place}: all messages must have non-empty content")
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else list(content)
        for position, block in enumerate(blocks):
            allowed = block["type"] in USER_BLOCKS if role == "user" else block["type"] not in ("tool_result", "image")
            require(allowed, f"{place}.content.{position}: `{block['type']}` blocks are not permitted in {role} turns")
            _block(f"{place}.content.{position}", block, signer)
        if turns and turns[-1][1] == role:
            turns[-1][2].extend(blocks)
        else:
            turns.append((index, role, blocks))
    return turns


def _block(place, block, signer):
    kind = block["type"]
    if kind == "text":
        require(block["text"], "messages: text content blocks must be non-empty")
        require(block["text"].strip(), "messages: text content blocks must contain non-whitespace text")
    elif kind == "tool_use":
        require(
            re.fullmatch(r"[a-zA-Z0-9_-]+", block["id"]),
            f"{place}.tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'",
        )
        require(isinstance(block["input"], dict), f"{place}.tool_use.input: Input should be a valid dictionary")
    elif kind == "tool_result" and isinstance(block.get("content"), list):
        for index, inner in enumerate(block["content"]):
            _block(f"{place}.tool_result.content.{index}", inner, signer)
    elif kind == "image" and block["source"]["type"] == "base64":
        require(
            block["source"]["media_type"] in IMAGE_TYPES,
            f"{place}.image.source.base64.media_type: Input should be one of {IMAGE_TYPES}",
        )
    elif kind == "thinking":
        require("cache_control" not in block, f"{place}.thinking.cache_control: Extra inputs are not permitted")
        genuine = block.get("signature") in signer.issued and block["signature"] == signer.sign(block["thinking"])
        require(genuine, f"{place}: Invalid `signature` in `thinking` block")
    elif kind == "redacted_thinking":
        require(block["data"] in signer.issued, f"{place}: Invalid `data` in `redacted_thinking` block")


def _tools(body):
    tools = body.get("tools") or []
    require(len({tool["name"] for tool in tools}) == len(tools), "tools: Tool names must be unique.")
    for index, tool in enumerate(tools):
        place = f"tools.{index}.custom"
        require(tool.get("type") != "function", f"tools.{index}: Input tag 'function' does not match any expected tag")
        if tool.get("type") not in (None, "custom"):
            continue
        for name in tool:
            require(name in TOOL_FIELDS, f"{place}.{name}: Extra inputs are not permitted")
        require(
            re.fullmatch(r"[a-zA-Z0-9_-]{1,128}", tool["name"]),
            f"{place}.name: String should match pattern '^[a-zA-Z0-9_-]{{1,128}}$'",
        )
        require(tool["input_schema"].get("type") == "object", f"{place}.input_schema.type: Input should be 'object'")
        require(
            not tool["input_schema"].keys() & {"oneOf", "allOf", "anyOf"},
            f"{place}.input_schema: input_schema does not support oneOf, allOf, or anyOf at the top level",
        )


def _order(turns):
    waiting, seen, previous = [], set(), None
    for index, role, blocks in [*turns, (len(turns), "assistant", [])]:
        require(
            (role != "system" or previous == "user") and (previous != "system" or role == "assistant"),
            f"messages.{index}: a system message must follow a user turn, and be last or precede an assistant turn",
        )
        results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        for result in results:
            require(
                result in waiting,
                f"messages.{index}: unexpected `tool_use_id` found in `tool_result` blocks: {result}.",
            )
            waiting.remove(result)
        late = [block["tool_use_id"] for block in blocks[len(results) :] if block["type"] == "tool_result"]
        require(
            not waiting + late,
            f"messages.{index - 1}: `tool_use` ids were found without `tool_result` blocks immediately after: "
            f"{', '.join(waiting + late)}.",
        )
        waiting, previous = [block["id"] for block in blocks if block["type"] == "tool_use"], role
        for call_id in waiting:
            require(call_id not in seen, f"messages.{index}: `tool_use` ids must be unique")
            seen.add(call_id)


def _budgeted_thinking(body, turns):
    budget = body["thinking"]["budget_tokens"]
    require(budget >= 1024, "thinking.enabled.budget_tokens: Input should be greater than or equal to 1024")
    require(budget < body["max_tokens"], "`max_tokens` must be greater than `thinking.budget_tokens`.")
    require(body.get("temperature") in (None, 1), "`temperature` may only be set to 1 when thinking is enabled.")
    require(body.get("top_k") is None, "`top_k` must be unset when thinking is enabled.")
    require(
        (body.get("tool_choice") or {}).get("type") not in ("any", "tool"),
        "Thinking may not be enabled when tool_choice forces tool use.",
    )
    opening = None  # the assistant turn that began the tool loop still under way
    for index, role, blocks in turns:
        if role == "user" and blocks[0]["type"] != "tool_result":
            opening = None
        elif role == "assistant":
            opening = opening or (index, blocks[0]["type"])
    if opening:
        require(
            opening[1] in THINKING,
            f"messages.{opening[0]}.content.0.type: Expected `thinking` or `redacted_thinking`, but found "
            f"`{opening[1]}`. When `thinking` is enabled, a final `assistant` message must start with a "
            "thinking block.",
        )
