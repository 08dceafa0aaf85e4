"""A Gemini request, read into the neutral form."""

from providers.wire.conversation import EFFORT_BUDGETS, Conversation, Thinking, Tool
from providers.wire.errors import Unsupported
from providers.wire.gemini.contents_in import ContentReader
from providers.wire.gemini.outline import Calling, Declaration, Generation, Request
from providers.wire.gemini.schema import standard
from providers.wire.gemini.spelling import SAMPLING_NAMES, Fields, Strings, evened, listed, read
from providers.wire.json import Json, object_at, present, view
from providers.wire.protocol import CachedReasoning


class _Generation(Generation):
    top_p: float | None = None
    top_k: float | None = None
    seed: int | None = None
    frequency_penalty: float | None = None
    presence_penalty: float | None = None
    stop_sequences: Strings = []
    response_modalities: Strings = []
    thinking_config: Json = {}


class _Thinking(Fields):
    include_thoughts: bool = False
    thinking_budget: float | None = None
    thinking_level: str = ""


_READ = {*Request.__struct_encode_fields__, "model"}


def read_request(body: Json, cached_reasoning: CachedReasoning) -> Conversation:
    body = evened(body)
    request = view(body, Request)
    if body.get("cachedContent"):
        raise Unsupported("`cachedContent`")
    settings = evened(request.generation_config)
    generation = view(settings, _Generation, "generationConfig")
    _refuse_other_output(generation)
    dropped = [name for name, value in body.items() if name not in _READ and value != []]
    dropped += (f"generationConfig.{name}" for name in settings if name not in _Generation.__struct_encode_fields__)
    dropped += (f"toolConfig.{name}" for name in evened(request.tool_config) if name != "functionCallingConfig")
    dropped += (f"tool {name}" for name in request.provider_tools())
    dropped += (f"thinkingConfig.{name}" for name in _unread(generation.thinking_config, _Thinking))
    calling = object_at(evened(request.tool_config), "functionCallingConfig")
    dropped += (f"functionCallingConfig.{name}" for name in _unread(calling, Calling))
    for tool in listed(request.tools):
        for declared in listed(evened(tool).get("functionDeclarations", [])):
            dropped += (f"functionDeclarations[].{name}" for name in _unread(declared, Declaration))
    reader = ContentReader(dropped)
    system = (reader.system(request.system_instruction),) if request.system_instruction else ()
    messages = (*system, *reader.messages(listed(request.contents)))
    return Conversation(
        messages=messages,
        tools=tuple(map(_tool, request.declarations())),
        tool_choice=request.choice(),
        output=generation.output(),
        thinking=_thinking(read(generation.thinking_config, _Thinking, "generationConfig.thinkingConfig")),
        max_tokens=generation.token_limit,
        stop=tuple(listed(generation.stop_sequences)),
        sampling=_sampling(generation),
        dropped=tuple(dict.fromkeys(dropped)),
    )


def _unread(given: Json, shape: type[Fields]) -> list[str]:
    return [name for name in evened(given) if name not in shape.__struct_encode_fields__]


def _refuse_other_output(generation: _Generation) -> None:
    if generation.candidate_count > 1:
        raise Unsupported("`generationConfig.candidateCount` above 1")
    if {modality.upper() for modality in listed(generation.response_modalities)} - {"TEXT", "MODALITY_UNSPECIFIED"}:
        raise Unsupported("`generationConfig.responseModalities` other than TEXT")
    if any(evened(given).keys() - {"text"} for given in listed(generation.response_format)):
        raise Unsupported("`generationConfig.responseFormat` other than text")
    # With text/x.enum the choices are only in the schema, so a model that is not given it cannot answer.
    if generation.response_mime_type not in (None, "", "text/plain", "application/json"):
        raise Unsupported(f"`generationConfig.responseMimeType` {generation.response_mime_type!r:.40}")


def _tool(declared: Declaration) -> Tool:
    parameters = declared.parameters_json_schema or declared.parameters or {"type": "object", "properties": {}}
    return Tool(declared.name, declared.description, standard(parameters))


def _sampling(generation: _Generation) -> Json:
    sampling = present(**{name: getattr(generation, name) for name in SAMPLING_NAMES})
    if "top_k" in sampling:
        sampling["top_k"] = int(sampling["top_k"])
    return sampling


def _thinking(given: _Thinking) -> Thinking | None:
    if effort := next((effort for effort in EFFORT_BUDGETS if effort == given.thinking_level.lower()), None):
        return Thinking(effort)
    if given.thinking_budget is not None:
        return Thinking(budget=int(given.thinking_budget) if given.thinking_budget >= 0 else None)  # -1 is "automatic"
    return Thinking() if given.include_thoughts else None
