"""Limits, sampling and reasoning. Converse has fields for a few of these; the rest are each model family's own."""

from providers.wire.conversation import Conversation, Thinking
from providers.wire.json import Json, present
from providers.wire.messages import request_out as anthropic
from providers.wire.protocol import Destination

_SHARED = {"temperature": "temperature", "top_p": "topP"}
_THREE_LEVELS = {"minimal": "low", "xhigh": "high", "max": "high"}
_BLOCK_TYPES = {"reasoningContent": "thinking", "toolResult": "tool_result"}


def write_settings(conversation: Conversation, turns: list[Json], destination: Destination, *, has_tools: bool) -> Json:
    limit = destination.clamp("max_tokens", conversation.max_tokens) or destination.max_output_tokens
    family = destination.quirks.model_family
    if family == "claude":
        limit = limit or anthropic.DEFAULT_MAX_TOKENS  # Bedrock's own default would cut long replies short
        own, sampling = _for_claude(conversation, turns, limit, destination, has_tools=has_tools)
    else:
        own = _reasoning(conversation.thinking, destination) if conversation.thinking else {}
        names = ("temperature", "top_p", "top_k") if family == "nova" else _SHARED
        sampling = anthropic.within_range(destination.sampling(conversation, {n: n for n in names}), destination)
        if "top_k" in sampling:
            own["inferenceConfig"] = {"topK": sampling["top_k"]}
    shared = {name: sampling[setting] for setting, name in _SHARED.items() if setting in sampling}
    shared |= present(maxTokens=limit, stopSequences=anthropic.stop_sequences(conversation, destination) or None)
    return present(inferenceConfig=shared or None, additionalModelRequestFields=own or None)


def _for_claude(
    conversation: Conversation, turns: list[Json], limit: int, destination: Destination, *, has_tools: bool
) -> tuple[Json, Json]:
    """Claude's own fields, and the sampling settings. Anthropic's rules decide, on an outline of the request."""
    mode = conversation.tool_choice.mode if has_tools and conversation.tool_choice else "auto"
    body: Json = {"max_tokens": limit, "tool_choice": {"type": "any" if mode == "required" else mode}}
    if conversation.thinking:
        body["messages"] = [turn | {"content": list(map(_typed, turn["content"]))} for turn in turns]
        body = anthropic.with_thinking(body, conversation.thinking, destination)
    sampling = anthropic.write_sampling(conversation, body, destination)
    own = present(
        thinking=body.get("thinking"),
        output_config=body.get("output_config"),
        top_k=sampling.get("top_k"),
        tool_choice=body["tool_choice"] if mode == "none" else None,
    )
    return own, sampling


def _typed(block: Json) -> Json:
    return {"type": _BLOCK_TYPES.get(next(iter(block)))}


def _reasoning(thinking: Thinking, destination: Destination) -> Json:
    match destination.quirks.model_family:
        case "nova" if thinking.off:
            return {}
        case "nova":
            effort = destination.effort(thinking, _THREE_LEVELS) or "medium"
            return {"reasoningConfig": {"type": "enabled", "maxReasoningEffort": effort}}
        case "gpt-oss":
            return present(reasoning_effort=destination.effort(thinking, _THREE_LEVELS | {"none": "low"}))
        case "gpt":
            level = destination.effort(thinking, {"minimal": "low", "max": "xhigh"})
            return {"reasoning": {"effort": level}} if level else {}
        case "qwen":
            return {"reasoning_config": destination.effort(thinking, _THREE_LEVELS) or "high"}
        case "deepseek":  # GLM too: only the high level turns reasoning on
            levels = dict.fromkeys(("minimal", "low", "medium", "xhigh", "max"), "high")
            return {"reasoning_effort": destination.effort(thinking, levels) or "high"}
    destination.note("dropped the reasoning setting")
    return {}
