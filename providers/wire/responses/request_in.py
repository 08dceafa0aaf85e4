"""A Responses request, read into the neutral form."""

from collections.abc import Iterator, Sequence

from providers.wire import envelope
from providers.wire.conversation import (
    OPTIONS,
    SAMPLING,
    Conversation,
    Effort,
    Media,
    Message,
    Part,
    Reasoning,
    Text,
    Thinking,
    ToolCall,
    ToolChoice,
    ToolResult,
)
from providers.wire.errors import Unsupported
from providers.wire.json import Json, Shape, object_at, to_text, view
from providers.wire.protocol import CachedReasoning
from providers.wire.responses.echo import settings_of
from providers.wire.responses.outline import Settings
from providers.wire.responses.tools import DECLARING_ITEMS, SEARCH, Declared, Toolbox, declared_by


class _Audio(Shape):
    data: str
    format: str = "wav"


class _Part(Shape):
    type: str = "input_text"
    text: str | None = None
    refusal: str | None = None
    image_url: str | None = None
    detail: str | None = None
    file_id: str | None = None
    file_url: str | None = None
    file_data: str | None = None
    filename: str | None = None
    input_audio: _Audio | None = None
    audio_url: str | None = None
    annotations: object = None
    prompt_cache_breakpoint: Json | None = None


class _Reasoning(Shape):
    effort: Effort | None = None
    summary: str | None = None


class _Item(Shape):
    type: str | None = None
    role: str | None = None
    content: str | list[_Part] | None = None
    call_id: str | None = None
    name: str | None = None
    namespace: str | None = None
    arguments: str | Json | None = None
    input: str | None = None
    output: str | list[_Part] | Json | None = None
    execution: str | None = None
    phase: str | None = None
    reasoning: _Reasoning | None = None
    summary: list[_Part] | None = None
    encrypted_content: str | None = None
    result: str | None = None
    output_format: str | None = None


class _Request(Settings, kw_only=True):
    input: str | list[_Item] | None = None
    parallel_tool_calls: bool | None = None
    reasoning: _Reasoning | None = None
    include: list[str] | None = None
    store: bool | None = None


_HELD_BY_PROVIDER = ("previous_response_id", "conversation", "prompt", "background")
_READ = {*_Request.__struct_fields__, *_HELD_BY_PROVIDER, *SAMPLING, *OPTIONS, "model", "stream", "stream_options"}
_READ_WITHIN = {"text": ("format", "verbosity"), "reasoning": _Reasoning.__struct_fields__}
_READ_OF_TOOLS = {*Declared.__struct_fields__, "defer_loading"}  # a deferred tool is declared like any other
# The client runs these, but only OpenAI's models know their arguments. An agent without them could do nothing.
_CLIENT_RUN = ("computer", "computer_use_preview", "local_shell", "shell", "apply_patch")
# These say that the provider did something, but hold nothing that the conversation goes on from.
_TRACES = ("web_search_call", "mcp_list_tools", "tool_search_call", "tool_search_output")
_DETAILS = {"low": "low", "high": "high", "original": "high"}


def read_request(body: Json, cached_reasoning: CachedReasoning) -> Conversation:
    for name in _HELD_BY_PROVIDER:
        if body.get(name):
            raise Unsupported(f"`{name}`")
    request = view(body, _Request)
    toolbox, dropped = Toolbox(), list(_unread(body, request))
    toolbox.add(request.tools or ())
    messages = [Message("system", (Text(request.instructions),))] if request.instructions else []
    if isinstance(request.input, str):
        messages.append(Message("user", (Text(request.input),)))
    else:
        messages += _history(request.input or [], body, toolbox, dropped)
    for kind in toolbox.built_in:
        if kind in _CLIENT_RUN:
            raise Unsupported(f"the `{kind}` tool")
        dropped.append(f"tool {kind[:40]}")
    choice = request.choice([name for entry in request.choice_entries() for name in toolbox.chosen(entry)])
    if request.tool_choice and not choice:
        if object_at(body, "tool_choice").get("type") == "allowed_tools":  # and no function is among them
            choice = ToolChoice("none")
        dropped.append("tool_choice")
    settings = body | {"verbosity": object_at(body, "text").get("verbosity")}
    dropped += _unread_in_tools(body.get("tools") or ())
    return Conversation(
        messages=tuple(messages),
        tools=tuple(toolbox.functions.values()),
        tool_choice=choice,
        parallel_tools=request.parallel_tool_calls,
        output=request.output(),
        thinking=_thinking(request),
        max_tokens=request.max_output_tokens,
        sampling={name: body[name] for name in SAMPLING if body.get(name) is not None},
        options={name: value for name in OPTIONS if (value := settings.get(name))},
        cache_key=request.prompt_cache_key,
        dropped=tuple(dict.fromkeys(dropped)),
        echoed=settings_of(body),
    )


def _thinking(request: _Request) -> Thinking | None:
    """How hard to reason. A `configuration_update` item can change the effort, so the last one given counts."""
    given = request.reasoning or _Reasoning()
    effort = given.effort
    for item in request.input if isinstance(request.input, list) else ():
        if item.reasoning and item.reasoning.effort:
            effort = item.reasoning.effort
    return Thinking(effort) if effort or given.summary else None


def _unread(body: Json, request: _Request) -> Iterator[str]:
    yield from (name for name, value in body.items() if name not in _READ and value is not None)
    for field, read in _READ_WITHIN.items():
        yield from (f"{field}.{name}" for name, value in (body.get(field) or {}).items() if value and name not in read)
    if set(request.include or ()) - {"reasoning.encrypted_content"}:
        yield "include"


def _unread_in_tools(tools: Sequence[Json]) -> Iterator[str]:
    for tool in tools:
        if tool.get("type") == "namespace":
            yield from _unread_in_tools(tool.get("tools") or ())
        elif tool.get("type", "function") in ("function", "custom") and not _READ_OF_TOOLS.issuperset(tool):
            yield from (f"tools[].{name}" for name, value in tool.items() if value and name not in _READ_OF_TOOLS)


def _history(items: list[_Item], body: Json, toolbox: Toolbox, dropped: list[str]) -> Iterator[Message]:
    for index, item in enumerate(items):
        kind = item.type or ("message" if item.role else "item_reference")
        loaded = toolbox.add(declared_by(body["input"][index], index)) if kind in DECLARING_ITEMS else None
        if loaded:
            dropped += _unread_in_tools(body["input"][index]["tools"])
        if kind == "configuration_update":  # its effort is read with the request's own
            dropped += (f"configuration_update.{name}" for name in ("text", "tools") if body["input"][index].get(name))
        elif kind == "message":
            content = _content(item.content, index, "content")
            if item.role == "assistant" and type(item.content) is list and any(p.annotations for p in item.content):
                dropped.append("annotations")
            if item.phase:
                dropped.append("input[].phase")
            yield Message(
                "user" if item.role == "user" else "assistant" if item.role == "assistant" else "system", content
            )
        elif kind in ("function_call_output", "custom_tool_call_output"):
            output = to_text(item.output) if isinstance(item.output, dict) else item.output
            yield Message("user", (ToolResult(item.call_id or "", _content(output, index, "output")),))
        elif kind == "tool_search_output" and item.execution == "client":
            yield Message("user", (ToolResult(item.call_id or "", (Text(to_text({"tools_loaded": loaded})),)),))
        elif parts := _generated(item, toolbox):
            yield Message("assistant", parts)
        elif kind in _TRACES:
            dropped.append(f"{kind} items")
        elif kind != "additional_tools":
            raise Unsupported(f"an item of type {kind[:40]!r} at `input[{index}]`")


def _generated(item: _Item, toolbox: Toolbox) -> tuple[Part, ...]:
    """The parts of an item that the model wrote, other than a message."""
    call_id, arguments = item.call_id or "", item.arguments or ""
    if not isinstance(arguments, str):
        arguments = to_text(arguments)
    match item.type:
        case "function_call":
            return (ToolCall(call_id, toolbox.name_of(item.namespace, item.name or ""), arguments),)
        case "custom_tool_call":
            arguments = to_text({"input": item.input or ""})
            return (ToolCall(call_id, toolbox.name_of(item.namespace, item.name or ""), arguments),)
        case "tool_search_call" if item.execution == "client":
            return (ToolCall(call_id, toolbox.name_of(None, SEARCH), arguments),)
        case "reasoning":
            return envelope.unseal(item.encrypted_content) or (Reasoning(_visible_reasoning(item)),)
        case "image_generation_call" if item.result:
            return (Media("image", f"image/{item.output_format or 'png'}", item.result),)
    return ()


def _visible_reasoning(item: _Item) -> str:
    parts = item.content or item.summary or ()
    return parts if isinstance(parts, str) else "\n\n".join([part.text or "" for part in parts])


def _content(content: str | list[_Part] | None, index: int, field: str) -> tuple[Text | Media, ...]:
    if isinstance(content, str):
        return (Text(content),)
    return tuple([_part(part, index, field, at) for at, part in enumerate(content or ())])


def _part(part: _Part, index: int, field: str, at: int) -> Text | Media:
    cache = part.prompt_cache_breakpoint
    if part.type in ("input_text", "output_text", "text", "refusal"):
        return Text(part.refusal or part.text or "", cache)
    match part:
        case _Part(type="input_image", image_url=str(url)):
            return Media.from_url("image", url, detail=_DETAILS.get(part.detail or ""), cache=cache)
        case _Part(type="input_file", file_data=str(data)) if not data.startswith("data:"):
            return Media("document", "application/pdf", data, name=part.filename, detail=part.detail, cache=cache)
        case _Part(type="input_file", file_data=str(url)) | _Part(type="input_file", file_url=str(url)):
            return Media.from_url("document", url, name=part.filename, detail=part.detail, cache=cache)
        case _Part(type="input_audio", input_audio=_Audio(data=data, format=audio_format)):
            return Media("audio", f"audio/{audio_format}", data, cache=cache)
        case _Part(type="input_audio", audio_url=str(url)):
            return Media.from_url("audio", url, cache=cache)
    what = "a file id" if part.file_id else f"a part of type {part.type[:40]!r}"
    raise Unsupported(f"{what} at `input[{index}].{field}[{at}]`")
