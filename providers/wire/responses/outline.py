"""What the gateway reads of every Responses request, whether it is forwarded or translated."""

from collections.abc import Sequence

from providers.wire.conversation import OutputFormat, ToolChoice
from providers.wire.errors import InvalidRequest
from providers.wire.json import Json, Shape, view
from providers.wire.protocol import Outline
from providers.wire.request_rules import check_tools, find_prefill
from providers.wire.responses.echo import settings_of
from providers.wire.responses.tools import DECLARING_ITEMS, Declared, Toolbox, declared_by, members

_ROLES = ("system", "developer", "user", "assistant")
_ITEM_ROLES = {
    "function_call": "assistant",
    "function_call_output": "user",
    "reasoning": "assistant",
    "additional_tools": "developer",
    "configuration_update": "developer",
}


class Choice(Declared):
    mode: str | None = None

    @property
    def entries(self) -> Sequence[Declared]:
        return (self.tools or ()) if self.type == "allowed_tools" else (self,)


class _Format(Shape):
    type: str = "text"
    schema: Json | None = None
    name: str | None = None
    description: str | None = None
    strict: bool | None = None


class _Text(Shape):
    format: _Format | None = None


class Settings(Shape, kw_only=True):
    instructions: str | None = None
    tools: list[Declared] | None = None
    tool_choice: str | Choice | None = None
    text: _Text | None = None
    max_output_tokens: int | None = None
    prompt_cache_key: str | None = None

    def choice(self, names: Sequence[str]) -> ToolChoice | None:
        """The request's tool choice. `names` are those of the functions that its entries stand for."""
        match self.tool_choice:
            case "auto" | "none" | "required" as mode:
                return ToolChoice(mode)
            case str(other):
                raise InvalidRequest(f"`tool_choice` must be auto, none, required or an object, not {other[:40]!r}.")
            case Choice(type=kind, mode=mode) if names:
                return ToolChoice(
                    "auto" if kind == "allowed_tools" and mode != "required" else "required", tuple(names)
                )
        return None

    def choice_entries(self) -> Sequence[Declared]:
        return self.tool_choice.entries if isinstance(self.tool_choice, Choice) else ()

    def output(self) -> OutputFormat | None:
        given = self.text.format if self.text else None
        if given is None or given.type not in ("json_schema", "json_object"):
            return None
        return OutputFormat(given.schema, given.name, given.description, given.strict)


class _Item(Shape):
    type: str | None = None
    id: str | None = None
    role: str | None = None
    content: str | list[Json] | None = None


class _Request(Settings, kw_only=True):
    input: str | list[_Item] | None = None
    temperature: float | None = None
    previous_response_id: str | None = None


def outline(body: Json) -> Outline:
    request = view(body, _Request)
    items = request.input if isinstance(request.input, list) else [_Item(role="user")] if request.input else []
    roles = [_ITEM_ROLES.get(item.type or "") or _role(item) for item in items]
    # The provider holds the start of such a conversation, and perhaps its tools.
    continued = any(body.get(name) for name in ("previous_response_id", "conversation", "prompt"))
    prefill = None if continued and {*roles} <= {"system", "developer"} else find_prefill("input", roles, _ROLES)
    _check_tools(request, items, body, continued)
    opening = body.get("input")
    if isinstance(opening, list):
        opening = opening[: roles.index("user") + 1 if "user" in roles else 1]
    return Outline(
        opening=(request.instructions, opening),
        prefill=prefill,
        tool_choice=_allowed(request, items, body),
        output=request.output(),
        temperature=request.temperature,
        max_tokens=request.max_output_tokens,
        cache_key=request.prompt_cache_key,
        echoed=settings_of(body),
    )


def _role(item: _Item) -> str:
    """Whose turn any other item belongs to. One of a type that is not known here is taken for the caller's."""
    if item.type is None or item.type == "message":
        is_reference = item.type is None and item.id and item.content is None
        return item.role or ("user" if is_reference else "")
    return "assistant" if item.type.endswith("_call") else "user"


def _allowed(request: _Request, items: list[_Item], body: Json) -> ToolChoice | None:
    """The tool choice. A call in a namespace has its own name if forwarded, and a longer one if translated."""
    if not (entries := request.choice_entries()):
        return request.choice(())
    toolbox = Toolbox()
    toolbox.add(request.tools or ())
    for index, item in enumerate(items):
        if item.type in DECLARING_ITEMS:
            toolbox.add(declared_by(body["input"][index], index))
    flat = [name for entry in entries for name in toolbox.chosen(entry)]
    own = [(toolbox.functions[name].origin or {}).get("name", name) for name in flat]
    return request.choice(list(dict.fromkeys(flat + own)))


def _check_tools(request: _Request, items: list[_Item], body: Json, continued: bool) -> None:
    tools = list(members(request.tools or ()))
    for index, (group, tool) in enumerate(tools):
        if tool.type in ("function", "custom") and not tool.name:
            raise InvalidRequest(f"A tool has no `name` - at `{'tools' if group else f'tools[{index}]'}`")
    check_tools((f"{group.name}.{name}" if group else name for group, tool in tools if (name := tool.call_name)), None)
    choice = request.choice([name for entry in request.choice_entries() if (name := entry.call_name)])
    if choice is None or continued or not (choice.names or choice.mode == "required"):
        return
    for index, item in enumerate(items):
        if item.type in DECLARING_ITEMS:
            tools += members(declared_by(body["input"][index], index))
    check_tools({name for _, tool in tools if (name := tool.call_name)}, choice, has_unnamed=bool(tools))
