"""A lowered conversation, written as a Gemini request."""

from collections.abc import Iterator, Sequence

from providers.wire.conversation import (
    Conversation,
    Media,
    Message,
    Part,
    Reasoning,
    Text,
    Thinking,
    Tool,
    ToolCall,
    ToolResult,
    mark_name,
)
from providers.wire.gemini.media import write_media
from providers.wire.gemini.signatures import PLACEHOLDER, Signer
from providers.wire.gemini.spelling import SAMPLING_NAMES
from providers.wire.json import Json, parse_object, present
from providers.wire.lowering import MEDIA_FOLLOWS
from providers.wire.protocol import Destination

OPENING = {"role": "user", "parts": [{"text": "Begin."}]}
_MODES = {"auto": "AUTO", "required": "ANY", "none": "NONE"}
_MAX_STOPS = 5
_MAX_BUDGET = 24576  # the most that every thinking model takes
_NEAREST_LEVELS = {"none": "minimal", "max": "xhigh"}


def write_request(conversation: Conversation, destination: Destination) -> Json:
    system: list[Json] = []
    contents: list[Json] = []
    for message in conversation.messages:
        if message.role == "system" and not contents:
            system += (_plain(part, destination) for part in message.parts if isinstance(part, Text | Media))
        else:
            contents += _contents(message, destination)
    if contents and any("functionCall" in part for part in contents[0]["parts"]):
        destination.note("added a user message before the first tool call")
        contents.insert(0, OPENING)
    body = present(systemInstruction={"parts": system} if system else None, contents=contents)
    if conversation.tools:
        body |= _tool_fields(conversation, destination)
    if generation := _generation(conversation, destination):
        body["generationConfig"] = generation
    for mark in conversation.cache_marks():
        destination.note(f"dropped {mark_name(mark)}")
    destination.options(conversation)
    if conversation.cache_key:
        destination.note("dropped prompt_cache_key")
    return body


def _contents(message: Message, destination: Destination) -> Iterator[Json]:
    if message.role == "assistant":
        yield {"role": "model", "parts": _model_parts(message.parts, destination)}
        return
    if message.role == "system":
        destination.note("late system message sent as user text")
    # Gemini counts the parts of the turn after the calls, so the responses stand alone in it.
    responses: list[Json] = []
    rest: list[Json] = []
    for part in message.parts:
        if type(part) is ToolResult:
            responses.append(_response(part, rest, destination))
        elif isinstance(part, Text | Media):
            rest.append(_plain(part, destination))
    if responses:
        yield {"role": "user", "parts": responses}
    if rest:
        yield {"role": "user", "parts": rest}


def _model_parts(parts: Sequence[Part], destination: Destination) -> list[Json]:
    written: list[Json] = []
    signer, first_call = Signer(), True
    for part in parts:
        if type(part) is ToolCall:
            call = signer.sign(_call(part, destination), "call")
            if first_call:
                call.setdefault("thoughtSignature", PLACEHOLDER)
            written.append(call)
            first_call = False
        elif type(part) is Reasoning:
            if part.text:
                written.append(signer.sign({"text": part.text, "thought": True}, "thought"))
            signer.add(part.state)
            if signer.has("nothing"):
                written.append(signer.sign({"text": ""}, "nothing"))
        elif isinstance(part, Text | Media):
            written.append(signer.sign(_plain(part, destination), "text" if type(part) is Text else "media"))
    return written


def _call(call: ToolCall, destination: Destination) -> Json:
    arguments = parse_object(call.arguments)
    if arguments is None:
        destination.note("wrapped tool arguments that were not a JSON object")
        arguments = {"arguments": call.arguments}
    return {"functionCall": {"id": call.id, "name": call.name, "args": arguments}}


def _response(result: ToolResult, after: list[Json], destination: Destination) -> Json:
    """A tool result as a function response. Media other than inline images and documents is added to `after`."""
    texts, inside, moved = [], [], False
    for part in result.content:
        if isinstance(part, Text):
            texts.append(part.text)
        elif part.url is None and part.kind in ("image", "document"):
            inside.append(_plain(part, destination))
        else:
            after.append(_plain(part, destination))
            moved = True
    text = "\n".join(texts) or (MEDIA_FOLLOWS if moved else "")
    response: Json = {"id": result.call_id, "name": result.name}
    response["response"] = {"error" if result.is_error else "output": text}
    return {"functionResponse": response | {"parts": inside} if inside else response}


def _plain(part: Text | Media, destination: Destination) -> Json:
    if isinstance(part, Text):
        return {"text": part.text}
    if part.detail not in (None, "auto"):
        destination.note("dropped image detail")
    return write_media(part)


def _tool_fields(conversation: Conversation, destination: Destination) -> Json:
    tools: Sequence[Tool] = conversation.tools
    fields = {}
    if choice := conversation.tool_choice:
        calling: Json = {"mode": _MODES[choice.mode]}
        if choice.names and choice.mode == "required":
            calling["allowedFunctionNames"] = choice.names
        else:  # only ANY takes a list of names
            tools = conversation.offered_tools()
        fields["toolConfig"] = {"functionCallingConfig": calling}
    if conversation.parallel_tools is False:
        destination.note("dropped parallel_tool_calls")
    if any(tool.strict for tool in tools):
        destination.note("dropped strict")
    declarations = [
        {"name": tool.name, "description": tool.description or "", "parametersJsonSchema": tool.parameters}
        for tool in tools
    ]
    return {"tools": [{"functionDeclarations": declarations}], **fields}


def _generation(conversation: Conversation, destination: Destination) -> Json:
    generation = destination.sampling(conversation, SAMPLING_NAMES)
    if type(seed := generation.get("seed")) is int and abs(seed) >= 2**31:  # OpenAI's has 64 bits
        destination.note("shortened seed to 32 bits")
        generation["seed"] = seed % 2**31
    if limit := destination.clamp("maxOutputTokens", conversation.max_tokens):
        generation["maxOutputTokens"] = limit
    if conversation.stop:
        if len(conversation.stop) > _MAX_STOPS:
            destination.note(f"dropped stop sequences after the first {_MAX_STOPS}")
        generation["stopSequences"] = conversation.stop[:_MAX_STOPS]
    if output := conversation.output:
        generation |= present(responseMimeType="application/json", responseJsonSchema=output.schema)
        if output.description:
            destination.note("dropped the output format's description")
    if conversation.thinking:
        generation["thinkingConfig"] = _thinking(conversation.thinking, destination)
    return generation


def _thinking(thinking: Thinking, destination: Destination) -> Json:
    config: Json = {} if thinking.off or thinking.display == "omitted" else {"includeThoughts": True}
    if destination.quirks.thinking_style == "effort":
        if level := destination.effort(thinking, _NEAREST_LEVELS):
            config["thinkingLevel"] = level.upper()
    elif (budget := 0 if thinking.off else thinking.as_budget()) is not None:
        if budget > _MAX_BUDGET:
            destination.note(f"clamped thinkingBudget to {_MAX_BUDGET}")
        config["thinkingBudget"] = min(budget, _MAX_BUDGET)
    return config
