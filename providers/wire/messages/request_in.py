"""A Messages request, read into the neutral form."""

from typing import Any

from providers.wire.conversation import EFFORT_BUDGETS, Conversation, Effort, Message, Role, Text, Thinking, Tool
from providers.wire.errors import Unsupported
from providers.wire.json import Json, Shape, object_at, present, view
from providers.wire.messages.blocks_in import Block, read_parts
from providers.wire.messages.outline import OutputConfig, Settings, is_billing_line
from providers.wire.messages.patch import SAMPLING
from providers.wire.protocol import CachedReasoning

# The other typed tools (bash, computer, memory...) are run by the client, to a schema that only Claude knows.
_PROVIDER_RUN = ("web_search", "web_fetch", "code_execution", "tool_search", "advisor", "mcp_toolset")


class _Message(Shape):
    role: Role
    content: str | list[Block]
    output_config: OutputConfig | None = None
    clear_at: str | None = None


class _SystemBlock(Shape):
    text: str
    cache_control: Json | None = None
    citations: Any = None


class _Tool(Shape):
    type: str | None = None
    name: str | None = None
    description: str | None = None
    input_schema: Json | None = None
    strict: bool | None = None
    cache_control: Json | None = None


class _Thinking(Shape):
    type: str = "enabled"
    budget_tokens: int | float | None = None
    display: str | None = None


class _Request(Settings, kw_only=True):
    messages: list[_Message]
    system: str | list[_SystemBlock] | None = None
    tools: list[_Tool] | None = None
    thinking: _Thinking | None = None
    stop_sequences: list[str] | None = None
    container: Any = None
    thread: Json | None = None
    metadata: Json | None = None
    cache_control: Json | None = None


_READ = {*_Request.__struct_fields__, *SAMPLING, "model", "stream"}
_READ_WITHIN = {
    "output_config": OutputConfig.__struct_fields__,
    "thinking": _Thinking.__struct_fields__,
    "metadata": ("user_id",),
}
_READ_OF_TOOLS = {*_Tool.__struct_fields__, "defer_loading"}  # a deferred tool is declared like any other


def read_request(body: Json, cached_reasoning: CachedReasoning) -> Conversation:
    request = view(body, _Request)
    if request.container:
        raise Unsupported("`container`")
    if request.thread and request.thread.get("type") == "continue":  # Anthropic holds the earlier messages
        raise Unsupported("`thread`")
    dropped = [name for name, value in body.items() if name not in _READ and value is not None]
    dropped += ["thread"] if request.thread else []
    for field, known in _READ_WITHIN.items():
        dropped += (f"{field}.{name}" for name in present(**object_at(body, field)) if name not in known)
    if any(message.clear_at not in (None, "never") for message in request.messages):
        dropped.append("messages[].clear_at")
    for given in body.get("tools") or ():
        if "input_schema" in given and not _READ_OF_TOOLS.issuperset(given):
            dropped += (f"tools[].{name}" for name, value in given.items() if value and name not in _READ_OF_TOOLS)
    messages = _system(request.system, dropped)
    messages += [Message(m.role, read_parts(m.content, index, dropped)) for index, m in enumerate(request.messages)]
    tools = tuple(tool for index, given in enumerate(request.tools or ()) if (tool := _tool(given, index, dropped)))
    choice = request.choice()
    if choice and choice.mode == "required" and not (tools and {tool.name for tool in tools} >= {*choice.names}):
        raise Unsupported("a `tool_choice` that demands a provider-run tool")
    return Conversation(
        messages=tuple(messages),
        tools=tools,
        tool_choice=choice,
        parallel_tools=False if request.tool_choice and request.tool_choice.disable_parallel_tool_use else None,
        output=request.output(),
        thinking=_thinking(request, dropped),
        max_tokens=1 if request.max_tokens == 0 else request.max_tokens,  # 0 warms the cache; elsewhere it is no limit
        stop=tuple(request.stop_sequences or ()),
        sampling={name: body[name] for name in SAMPLING if body.get(name) is not None},
        options=present(user=(request.metadata or {}).get("user_id") or None, cache_control=request.cache_control),
        dropped=tuple(dict.fromkeys(dropped)),
    )


def _system(system: str | list[_SystemBlock] | None, dropped: list[str]) -> list[Message]:
    blocks = [_SystemBlock(system)] if isinstance(system, str) else system or []
    parts = tuple(Text(block.text, block.cache_control) for block in blocks if not is_billing_line(block.text))
    if any(block.citations for block in blocks):
        dropped.append("citations")
    if len(parts) < len(blocks):  # as the prompt's first line, it would make every cache miss
        dropped.append("billing line")
    return [Message("system", parts)] if parts else []


def _tool(tool: _Tool, index: int, dropped: list[str]) -> Tool | None:
    kind = tool.type or "custom"
    if kind == "custom" and tool.name:
        parameters = tool.input_schema or {"type": "object", "properties": {}}
        return Tool(tool.name, tool.description, parameters, tool.strict, tool.cache_control)
    if not kind.startswith(_PROVIDER_RUN):
        what = "a tool without a name" if kind == "custom" else f"a tool of type {kind[:40]!r}"
        raise Unsupported(f"{what} at `tools[{index}]`")
    dropped.append(f"tool {tool.name or kind}")
    return None


def _thinking(request: _Request, dropped: list[str]) -> Thinking | None:
    given, effort = request.thinking, _effort(request, dropped)
    if given is None:
        return Thinking(effort) if effort else None
    budget = None if given.budget_tokens is None else int(given.budget_tokens)
    if given.type in ("disabled", "between_tools"):  # the second is the least that some models allow
        return Thinking("none")
    match given.display:
        case None | "summarized" | "omitted" as display:
            return Thinking(effort, budget, display)
    dropped.append("thinking.display")
    return Thinking(effort, budget)


def _effort(request: _Request, dropped: list[str]) -> Effort | None:
    """The reasoning effort. A system message can change it, so the last one given counts."""
    configs = [request.output_config, *[message.output_config for message in request.messages]]
    efforts = [config.effort for config in configs if config and config.effort]
    if not efforts:
        return None
    known = next((level for level in EFFORT_BUDGETS if level == efforts[-1]), None)
    if known is None:
        dropped.append("output_config.effort")
    return known
