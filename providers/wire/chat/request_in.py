"""A Chat request, read into the neutral form."""

from collections.abc import Iterator
from typing import Any, Literal

from msgspec.structs import replace

from providers.wire.chat.outline import Settings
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
    Tool,
    ToolCall,
    ToolResult,
)
from providers.wire.errors import Unsupported
from providers.wire.json import Json, Shape, to_text, view
from providers.wire.protocol import CachedReasoning


class _Url(Shape):
    url: str
    detail: str | None = None


class _Audio(Shape):
    data: str
    format: str = "wav"


class _File(Shape):
    file_data: str | None = None
    filename: str | None = None


class _Part(Shape):
    type: str = "text"
    text: str | None = None
    refusal: str | None = None
    image_url: str | _Url | None = None
    video_url: str | _Url | None = None
    document_url: str | None = None  # Mistral's
    input_audio: _Audio | None = None
    file: _File | None = None
    prompt_cache_breakpoint: Json | None = None
    cache_control: Json | None = None


class _Function(Shape):
    name: str
    arguments: str | Json | None = None
    description: str | None = None
    parameters: Json | None = None
    strict: bool | None = None


class _Tool(Shape):
    type: str | None = None
    id: str | None = None
    function: _Function | None = None
    cache_control: Json | None = None


class _Message(Shape):
    role: str
    content: str | list[_Part] | None = None
    name: str | None = None
    images: list[_Part] | None = None  # those that the model made
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: Any = None  # this and the next are OpenRouter's, and are read only to name their loss
    reasoning_details: Any = None
    tool_calls: list[_Tool] | None = None
    tool_call_id: str | None = None
    function_call: Json | None = None
    audio: Json | None = None
    cache_control: Json | None = None


class _Reasoning(Shape):
    effort: Effort | None = None
    max_tokens: int | None = None
    enabled: bool | None = None


class _Request(Settings, kw_only=True):
    messages: list[_Message]
    tools: list[_Tool] | None = None
    parallel_tool_calls: bool | None = None
    stop: str | list[str] | None = None
    reasoning_effort: Effort | Literal["default"] | None = None
    reasoning: _Reasoning | None = None  # OpenRouter's form
    thinking: Json | str | bool | None = None  # Anthropic's form, which DeepSeek and other gateways take here
    modalities: list[str] | None = None
    functions: list[Json] | None = None


_READ = {*_Request.__struct_fields__, *SAMPLING, *OPTIONS, "model", "stream", "stream_options"}


def read_request(body: Json, cached_reasoning: CachedReasoning) -> Conversation:
    request = view(body, _Request)
    if (request.n or 1) > 1:
        raise Unsupported("`n` above 1")
    if request.functions:
        raise Unsupported("`functions` (use `tools`)")
    if set(request.modalities or ()) - {"text"}:
        raise Unsupported("`modalities` other than text")
    dropped = [name for name, value in body.items() if name not in _READ and value is not None]
    if any(message.name and message.role != "tool" for message in request.messages):
        dropped.append("messages[].name")
    if request.reasoning:
        dropped += (f"reasoning.{name}" for name in body["reasoning"] if name not in _Reasoning.__struct_fields__)
    return Conversation(
        messages=tuple(_message(given, index, cached_reasoning) for index, given in enumerate(request.messages)),
        tools=tuple(_tools(request.tools or [], dropped)),
        tool_choice=request.choice(),
        parallel_tools=request.parallel_tool_calls,
        output=request.output(),
        thinking=_thinking(request),
        max_tokens=request.token_limit,
        stop=tuple(filter(None, [request.stop] if isinstance(request.stop, str) else request.stop or ())),
        sampling={name: body[name] for name in SAMPLING if body.get(name) is not None},
        options={name: body[name] for name in OPTIONS if body.get(name)},
        cache_key=request.prompt_cache_key,
        dropped=tuple(dropped),
    )


def _message(given: _Message, index: int, cached_reasoning: CachedReasoning) -> Message:
    if given.role == "function" or given.function_call or given.audio:
        raise Unsupported(f"{'stored audio' if given.audio else 'a legacy function call'} at `messages[{index}]`")
    content = _content(given.content, index)
    if given.role == "tool":
        return Message("user", (ToolResult(given.tool_call_id or "", content, cache=given.cache_control),))
    if given.cache_control and content and not given.tool_calls:
        content = (*content[:-1], replace(content[-1], cache=given.cache_control))
    if given.role != "assistant":
        return Message("user" if given.role == "user" else "system", content)
    among_content = isinstance(given.content, list) and len(content) < len(given.content)
    reasoned = given.reasoning_content or given.reasoning or given.reasoning_details or among_content
    thoughts = iter(cached_reasoning.get(index) or [[Reasoning(given.reasoning_content or "")] if reasoned else []])
    parts: list[Part] = [*next(thoughts, ()), *content, *_content(given.images, index)]
    if given.refusal:
        parts.append(Text(given.refusal))
    for call in given.tool_calls or ():
        parts += (*next(thoughts, ()), _call(call, index))
    if given.cache_control and parts and type(last := parts[-1]) is ToolCall:
        parts[-1] = replace(last, cache=given.cache_control)
    return Message("assistant", tuple(parts))


def _content(content: str | list[_Part] | None, index: int) -> tuple[Text | Media, ...]:
    if isinstance(content, str):
        return (Text(content),)
    # Mistral puts earlier reasoning among the content. It is no other target's to read.
    return tuple(_part(part, index, at) for at, part in enumerate(content or ()) if part.type != "thinking")


def _part(part: _Part, index: int, at: int) -> Text | Media:
    cache = part.cache_control or part.prompt_cache_breakpoint
    match part:
        case _Part(type="text" | "refusal"):
            return Text(part.refusal or part.text or "", cache)
        case _Part(type="image_url", image_url=_Url(url=url, detail=detail)):
            return Media.from_url("image", url, detail=detail, cache=cache)
        case _Part(type="image_url", image_url=str(url)):
            return Media.from_url("image", url, cache=cache)
        case _Part(type="video_url", video_url=_Url(url=url) | str(url)):
            return Media.from_url("video", url, cache=cache)
        case _Part(type="document_url", document_url=str(url)):
            return Media.from_url("document", url, cache=cache)
        case _Part(type="input_audio", input_audio=_Audio(data=data, format=audio_format)):
            return Media("audio", f"audio/{audio_format}", data, cache=cache)
        case _Part(type="file", file=_File(file_data=str(data), filename=name)):
            if data.startswith(("data:", "http://", "https://")):
                return Media.from_url("document", data, name=name, cache=cache)
            return Media("document", "application/pdf", data, name=name, cache=cache)
    what = "a file id" if part.type == "file" else f"a part of type {part.type[:40]!r}"
    raise Unsupported(f"{what} at `messages[{index}].content[{at}]`")


def _call(call: _Tool, index: int) -> ToolCall:
    if call.function is None:
        raise Unsupported(f"a tool call of type {call.type!r:.40} at `messages[{index}]`")
    arguments = call.function.arguments or ""
    text = arguments if isinstance(arguments, str) else to_text(arguments)
    return ToolCall(call.id or "", call.function.name, text, call.cache_control)


def _tools(tools: list[_Tool], dropped: list[str]) -> Iterator[Tool]:
    for index, tool in enumerate(tools):
        if function := tool.function:
            parameters = function.parameters or {"type": "object", "properties": {}}
            yield Tool(function.name, function.description, parameters, function.strict, tool.cache_control)
        elif tool.type == "custom":
            raise Unsupported(f"a custom tool at `tools[{index}]`")
        else:
            dropped.append(f"tool {tool.type or 'function'}")


def _thinking(request: _Request) -> Thinking | None:
    if request.reasoning_effort:
        return Thinking(None if request.reasoning_effort == "default" else request.reasoning_effort)
    if given := request.reasoning:
        return Thinking("none" if given.enabled is False else given.effort, given.max_tokens)
    match request.thinking:
        case {"type": "disabled"} | False:
            return Thinking("none")
        case {"budget_tokens": int(budget)}:
            return Thinking(budget=budget)
    return Thinking() if request.thinking else None
