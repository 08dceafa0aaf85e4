"""What the gateway reads of every Gemini request, whether it is forwarded or translated."""

from collections.abc import Iterator
from typing import Literal

from providers.wire.conversation import OutputFormat, ToolChoice
from providers.wire.gemini.schema import standard
from providers.wire.gemini.spelling import Fields, Objects, Strings, evened, listed, read
from providers.wire.json import Json, view
from providers.wire.protocol import Outline
from providers.wire.request_rules import check_tools, find_prefill

_ROLES = ("user", "model", "function", "tool")
_MODES: dict[str, Literal["auto", "none", "required"]] = {
    "AUTO": "auto",
    "VALIDATED": "auto",
    "ANY": "required",
    "NONE": "none",
    # Google's generated clients write an enum as its number.
    "1": "auto",
    "2": "required",
    "3": "none",
    "4": "auto",
}


class Content(Fields):
    role: str | None = None
    parts: Objects | None = None


class Declaration(Fields):
    name: str
    description: str | None = None
    parameters: Json | None = None
    parameters_json_schema: Json | None = None


class _Tool(Fields):
    function_declarations: Objects = []


class _ToolConfig(Fields):
    function_calling_config: Json = {}


class Calling(Fields):
    mode: str | int = ""
    allowed_function_names: Strings = []


class _Format(Fields):
    text: Json = {}


class _TextFormat(Fields):
    mime_type: str | None = None
    schema: Json | None = None
    json_schema: Json | None = None


class Generation(Fields):
    """The request's `generationConfig`. Counts are floats because the SDKs write some of them so."""

    temperature: float | None = None
    max_output_tokens: float | None = None
    candidate_count: float = 1
    response_mime_type: str | None = None
    response_schema: Json | None = None
    response_json_schema: Json | None = None
    response_format: Objects = []

    @property
    def token_limit(self) -> int | None:
        return int(self.max_output_tokens) if self.max_output_tokens else None

    def output(self) -> OutputFormat | None:
        media_type, schema = self.response_mime_type, self.response_json_schema or self.response_schema
        for given in listed(self.response_format):
            place = "generationConfig.responseFormat"
            text = read(read(given, _Format, place).text, _TextFormat, f"{place}.text")
            media_type, schema = text.mime_type or media_type, text.json_schema or text.schema or schema
        if media_type in ("application/json", "APPLICATION_JSON") or (schema and not media_type):
            return OutputFormat(standard(schema))
        return None


class Request(Fields):
    contents: list[Content] | Content
    system_instruction: Content | None = None
    tools: Objects = []
    tool_config: Json = {}
    generation_config: Json = {}

    def declarations(self) -> Iterator[Declaration]:
        for index, tool in enumerate(listed(self.tools)):
            for at, given in enumerate(listed(read(tool, _Tool, f"tools[{index}]").function_declarations)):
                yield read(given, Declaration, f"tools[{index}].functionDeclarations[{at}]")

    def provider_tools(self) -> list[str]:
        return [name for tool in listed(self.tools) for name in evened(tool) if name != "functionDeclarations"]

    def choice(self) -> ToolChoice | None:
        given = read(self.tool_config, _ToolConfig, "toolConfig").function_calling_config
        calling = read(given, Calling, "toolConfig.functionCallingConfig")
        mode = _MODES.get(str(calling.mode).upper())
        return ToolChoice(mode, tuple(listed(calling.allowed_function_names))) if mode else None


def outline(body: Json) -> Outline:
    body = evened(body)
    request = view(body, Request)
    prefill = find_prefill("contents", [(turn.role or "user").lower() for turn in listed(request.contents)], _ROLES)
    names = (declaration.name for declaration in request.declarations())
    choice = request.choice()
    check_tools(names, choice, has_unnamed=bool(request.provider_tools() or body.get("cachedContent")))
    generation = read(request.generation_config, Generation, "generationConfig")
    return Outline(
        opening=[body.get("systemInstruction"), listed(body["contents"])[0]],
        prefill=prefill,
        tool_choice=choice,
        output=generation.output(),
        temperature=generation.temperature,
        max_tokens=generation.token_limit,
        choices=int(generation.candidate_count) or 1,
    )
