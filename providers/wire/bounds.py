"""The most that a rendered request can be billed for, as far as its body shows."""

import re
from typing import Any, NamedTuple

import msgspec

from providers.wire.billing import Context, price_context

# Every other type is taken to bring in tokens that the body does not show: media, files, a provider's own tools.
_TEXT_TYPES = (
    "text|input_text|output_text|summary_text|reasoning_text|refusal|message|reasoning(?:\\.\\w+)?|(?:redacted_)?thinking"
    "|function(?:_call(?:_output)?)?|custom(?:_tool_call(?:_output)?)?|namespace|tool(?:_use|_result)?|grammar"
    "|auto|any|none|enabled|disabled|adaptive|ephemeral|default|json_object|json_schema|clear_\\w+"
    "|object|array|string|number|integer|boolean|null"
)
_OTHER_TYPE = re.compile(rf'"type":"(?!(?i:{_TEXT_TYPES})")'.encode())
# Gemini's and Bedrock's media have no type, and nor has Chat's reference to earlier audio.
_UNTYPED = re.compile(
    rb'"(?:(?:file_?[dD]ata|inline_?[dD]ata)":\{|(?:image|document|video|audio)":\{"(?:id|format|source|name)":)'
)
_TEXT_TOOLS = frozenset({"functionDeclarations", "function_declarations"})


class Bounds(NamedTuple):
    is_all_text: bool  # so the prompt has at most one token to a byte
    has_tools: bool
    max_output_tokens: int | None
    choices: int
    context: Context


class _Fields(msgspec.Struct, gc=False):
    """The fields of every protocol that bear on the price."""

    max_tokens: Any = None
    max_completion_tokens: Any = None
    max_output_tokens: Any = None
    n: Any = None
    generationConfig: Any = None
    generation_config: Any = None
    inferenceConfig: Any = None
    service_tier: Any = None
    serviceTier: Any = None
    speed: Any = None
    tools: Any = None
    input: Any = None
    toolConfig: Any = None

    # Each of these has the provider add to the prompt.
    previous_response_id: Any = None
    conversation: Any = None
    prompt: Any = None
    cachedContent: Any = None
    cached_content: Any = None
    container: Any = None
    mcp_servers: Any = None
    web_search_options: Any = None
    search_parameters: Any = None
    plugins: Any = None
    data_sources: Any = None


_ADDING = _Fields.__struct_fields__[_Fields.__struct_fields__.index("previous_response_id") :]
_decode = msgspec.json.Decoder(_Fields).decode


def read_bounds(body: bytes) -> Bounds:
    """Reads a body that the gateway itself wrote, so that it has no spacing and no needless escapes."""
    fields = _decode(body)
    given = fields.generationConfig or fields.generation_config or fields.inferenceConfig
    config = given if isinstance(given, dict) else {}
    limits = [fields.max_tokens, fields.max_completion_tokens, fields.max_output_tokens]
    limits += map(config.get, ("maxOutputTokens", "max_output_tokens", "maxTokens"))
    choices = [fields.n, config.get("candidateCount"), config.get("candidate_count")]
    is_all_text = not (
        any(getattr(fields, name) not in (None, "", []) for name in _ADDING)
        or _has_untyped_provider_tool(fields.tools)
        or _OTHER_TYPE.search(body)
        or _UNTYPED.search(body)
        or _refers_to_items(fields.input)
    )
    context = price_context(fields.service_tier or fields.serviceTier, fields.speed)
    return Bounds(
        is_all_text, bool(fields.tools or fields.toolConfig), _largest(limits), _largest(choices) or 1, context
    )


def _has_untyped_provider_tool(tools: object) -> bool:
    """Gemini names the tools that it runs itself by a key, as in {"googleSearch": {}}."""
    return any(
        isinstance(tool, dict) and "type" not in tool and "name" not in tool and tool.keys() - _TEXT_TOOLS
        for tool in (tools if isinstance(tools, list) else [tools])
    )


def _refers_to_items(items: object) -> bool:
    """In Responses, an id with no type and no role stands for a stored item."""
    return isinstance(items, list) and any(
        isinstance(item, dict) and not (item.get("type") or item.get("role")) for item in items
    )


def _largest(counts: list[Any]) -> int | None:
    """Servers differ on which of two limits they obey. Some take a number in quotes, or -1 for no limit."""
    numbers = [int(each) if type(each) is str and each.isdecimal() and len(each) < 20 else each for each in counts]
    return max((int(each) for each in numbers if type(each) in (int, float) and each >= 1), default=None)
