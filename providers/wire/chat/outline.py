"""What the gateway reads of every Chat request, whether it is forwarded or translated."""

from typing import Any

from providers.wire.conversation import OutputFormat, ToolChoice
from providers.wire.errors import InvalidRequest
from providers.wire.json import Json, Shape, view
from providers.wire.protocol import Outline
from providers.wire.request_rules import check_tools, find_prefill

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")


class _Named(Shape):
    name: str


class _Tool(Shape):
    type: str | None = None
    function: _Named | None = None
    custom: _Named | None = None

    @property
    def name(self) -> str | None:
        named = self.function or self.custom
        return named.name if named else None


class _AllowedTools(Shape):
    mode: str = "auto"
    tools: list[_Tool] = []


class Choice(_Tool):
    allowed_tools: _AllowedTools | None = None


class _JsonSchema(Shape):
    schema: Json | None = None
    name: str | None = None
    description: str | None = None
    strict: bool | None = None


class ResponseFormat(Shape):
    type: str = "text"
    json_schema: _JsonSchema | None = None


class _Turn(Shape):
    role: str
    content: str | list[Json] | None = None
    tool_calls: list[Json] | None = None


class _StreamOptions(Shape):
    include_usage: bool | None = None


class Settings(Shape, kw_only=True):
    tool_choice: str | Choice | None = None
    response_format: ResponseFormat | None = None
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    n: int | None = None
    prompt_cache_key: str | None = None

    @property
    def token_limit(self) -> int | None:
        limit = self.max_completion_tokens or self.max_tokens
        return None if limit == -1 else limit  # how clients of llama.cpp and LM Studio ask for no limit

    def choice(self) -> ToolChoice | None:
        match self.tool_choice:
            case "auto" | "none" | "required" as mode:
                return ToolChoice(mode)
            case "any":  # Mistral's word
                return ToolChoice("required")
            case str(other):
                raise InvalidRequest(f"`tool_choice` must be auto, none, required or an object, not {other[:40]!r}.")
            case Choice(allowed_tools=_AllowedTools(mode=mode, tools=tools)):
                names = tuple(name for tool in tools if (name := tool.name))
                return ToolChoice("required" if mode == "required" else "auto", names)
            case Choice(name=str(name)):
                return ToolChoice("required", (name,))
        return None

    def output(self) -> OutputFormat | None:
        match self.response_format:
            case ResponseFormat(type="json_schema", json_schema=_JsonSchema() as given):
                return OutputFormat(given.schema, given.name, given.description, given.strict)
            case ResponseFormat(type="json_schema" | "json_object"):
                return OutputFormat()
        return None


class _Request(Settings, kw_only=True):
    messages: list[_Turn]
    tools: list[_Tool] | None = None
    temperature: float | None = None
    stream_options: _StreamOptions | None = None


def outline(body: Json) -> Outline:
    request = view(body, _Request)
    roles = [turn.role for turn in request.messages]
    prefill = find_prefill("messages", roles, _ROLES)
    tools = request.tools or ()
    choice = request.choice()
    check_tools((name for tool in tools if (name := tool.name)), choice, has_unnamed=bool(tools))
    opening: list[Any] = body["messages"][: roles.index("user") + 1 if "user" in roles else 1]
    return Outline(
        opening=opening,
        prefill=prefill,
        tool_choice=choice,
        output=request.output(),
        temperature=request.temperature,
        max_tokens=request.token_limit,
        choices=request.n or 1,
        cache_key=request.prompt_cache_key,
        wants_usage=bool(request.stream_options and request.stream_options.include_usage),
    )
