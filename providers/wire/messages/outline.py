"""What the gateway reads of every Messages request, whether it is forwarded or translated."""

from typing import Annotated, Literal

from msgspec import Meta

from providers.wire.conversation import OutputFormat, ToolChoice
from providers.wire.errors import InvalidRequest
from providers.wire.json import Json, Shape, view, without
from providers.wire.protocol import Outline
from providers.wire.request_rules import check_tools, find_prefill

_ROLES = ("user", "assistant", "system")


class _Tool(Shape):
    name: str | None = None


class Choice(Shape):
    type: Literal["auto", "any", "tool", "none"]
    name: str | None = None
    disable_parallel_tool_use: bool | None = None


class _Format(Shape):
    schema: Json | None = None


class OutputConfig(Shape):
    effort: str | int | None = None
    format: _Format | None = None


class _Turn(Shape):
    role: str
    content: str | list[Json]


class Settings(Shape, kw_only=True):
    max_tokens: Annotated[int, Meta(ge=0)] | None = None  # a request to count tokens has none
    tool_choice: Choice | None = None
    output_config: OutputConfig | None = None
    output_format: _Format | None = None  # the beta's name for `output_config.format`

    def choice(self) -> ToolChoice | None:
        match self.tool_choice:
            case None:
                return None
            case Choice(type="tool", name=str(name)):
                return ToolChoice("required", (name,))
            case Choice(type="tool"):
                raise InvalidRequest("`tool_choice` of type tool needs a `name`.")
            case Choice(type="any"):
                return ToolChoice("required")
        return ToolChoice("none" if self.tool_choice.type == "none" else "auto")

    def output(self) -> OutputFormat | None:
        given = (self.output_config and self.output_config.format) or self.output_format
        return OutputFormat(given.schema) if given else None


class _Request(Settings, kw_only=True):
    messages: list[_Turn]
    system: str | list[Json] | None = None
    tools: list[_Tool] | None = None
    temperature: float | None = None
    thinking: Json | None = None


def outline(body: Json) -> Outline:
    request = view(body, _Request)
    prefill = find_prefill("messages", [turn.role for turn in request.messages], _ROLES)
    tools = request.tools or ()
    choice = request.choice()
    check_tools([tool.name for tool in tools if tool.name], choice, has_unnamed=bool(tools))
    first = next((turn.content for turn in request.messages if turn.role == "user"), "")
    return Outline(
        opening=[_lasting(request.system or ""), _lasting(first)],
        prefill=prefill,
        tool_choice=choice,
        output=request.output(),
        temperature=request.temperature,
        max_tokens=request.max_tokens,
    )


def is_billing_line(text: object) -> bool:
    """Whether this is Claude Code's system block for Anthropic's servers, which can differ on every request."""
    return isinstance(text, str) and text.startswith("x-anthropic-billing-header:") and "\n" not in text.rstrip()


def _lasting(content: str | list[Json]) -> list[object]:
    """Content without its cache marks, which clients move from turn to turn."""
    if isinstance(content, str):
        return [content]
    return [
        block.get("text") or without(block, "cache_control")
        for block in content
        if not is_billing_line(block.get("text"))
    ]
