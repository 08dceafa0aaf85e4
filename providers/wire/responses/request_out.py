"""A lowered conversation, written as a Responses request."""

from collections.abc import Sequence
from itertools import takewhile

from providers.wire.conversation import (
    OPTIONS,
    Conversation,
    Media,
    Message,
    OutputFormat,
    Part,
    Reasoning,
    Text,
    Thinking,
    Tool,
    ToolCall,
    ToolResult,
    mark_name,
)
from providers.wire.errors import Unsupported
from providers.wire.json import Json, present
from providers.wire.lowering import is_text_document
from providers.wire.openai_rules import USER_ID, fitted_output, fitted_tool, with_json_named
from providers.wire.protocol import Destination
from providers.wire.responses.patch import message, with_required_fields
from providers.wire.tool_names import digest

_SAMPLING = {"temperature": "temperature", "top_p": "top_p"}
_OPTIONS = [name for name in OPTIONS if name != "cache_control"]
_MIN_OUTPUT_TOKENS = 16


def carries(media: Media) -> bool:
    return media.kind == "image" or (media.kind == "document" and not is_text_document(media))


def write_request(conversation: Conversation, destination: Destination) -> Json:
    conversation = with_json_named(conversation, destination)
    prompt = _system_prompt(conversation)
    body: Json = {
        "model": destination.model,
        "input": [item for turn in conversation.messages[len(prompt) :] for item in _items(turn, destination)],
        # The client cannot refer to a stored response, so reasoning has to come back with the reply.
        "store": False,
        "include": ["reasoning.encrypted_content"],
        **destination.sampling(conversation, _SAMPLING),
    }
    if prompt:
        body["instructions"] = "\n\n".join([part.text for turn in prompt for part in turn.parts if type(part) is Text])
    if conversation.tools:
        body |= _tool_fields(conversation, destination)
    if limit := destination.clamp("max_output_tokens", conversation.max_tokens):
        if limit < _MIN_OUTPUT_TOKENS:
            destination.note(f"raised max_output_tokens to {_MIN_OUTPUT_TOKENS}")
        body["max_output_tokens"] = max(limit, _MIN_OUTPUT_TOKENS)
    if conversation.output:
        body["text"] = {"format": _format(fitted_output(conversation.output, destination))}
    if conversation.options:
        _add_options(body, conversation, destination)
    if conversation.thinking:
        body["reasoning"] = _reasoning_settings(conversation.thinking)
    if conversation.cache_key:
        body["prompt_cache_key"] = conversation.cache_key
    if conversation.stop:
        destination.note("dropped stop sequences")
    if any(mark_name(mark) == "cache_control" for mark in conversation.cache_marks()):
        destination.note("dropped cache_control")  # OpenAI caches by itself, and most of its models refuse a mark
    return with_required_fields(body, destination)


def _add_options(body: Json, conversation: Conversation, destination: Destination) -> None:
    body |= destination.options(conversation, *_OPTIONS)
    if "verbosity" in body:
        body.setdefault("text", {})["verbosity"] = body.pop("verbosity")
    for name in ("user", "safety_identifier"):
        if name in body:
            body[name] = destination.user_id(body[name], USER_ID)


def _system_prompt(conversation: Conversation) -> list[Message]:
    """The messages that become `instructions`."""
    if conversation.output and conversation.output.schema is None:
        return []  # JSON mode demands the word "JSON" in the input, and does not look for it in the instructions
    prompt = list(takewhile(lambda turn: turn.role == "system", conversation.messages))
    if any(_breakpoint(part) for turn in prompt for part in turn.parts):
        return []  # instructions are one string, with no place for a mark
    return prompt if len(prompt) < len(conversation.messages) else []  # the input may not be empty


def _items(turn: Message, destination: Destination) -> list[Json]:
    if turn.role == "assistant":
        return _assistant(turn.parts, destination)
    items = [_result(part) for part in turn.parts if type(part) is ToolResult]
    if rest := turn.parts[len(items) :]:
        role: str = turn.role
        if role == "system" and destination.quirks.developer_role != "as_system":
            role = "developer"  # the ChatGPT backend refuses the system role
        items.append(message(role, _content(rest)))
    return items


def _result(result: ToolResult) -> Json:
    output = _content(result.content)
    if result.is_error:  # there is no flag for this, and the model must not take it for a success
        output = f"Error: {output}" if isinstance(output, str) else [_part(Text("Error:")), *output]
    return {"type": "function_call_output", "call_id": result.call_id, "output": output}


def _assistant(parts: Sequence[Part], destination: Destination) -> list[Json]:
    items: list[Json] = []
    from_first_call: list[Json] = []  # text never goes here: DeepSeek loses a call that a message follows
    for part in parts:
        if type(part) is Text:
            items.append(message("assistant", part.text))
            if part.cache:
                destination.note(f"dropped {mark_name(part.cache)}")
        elif type(part) is ToolCall:
            call = {"type": "function_call", "call_id": part.id, "name": part.name, "arguments": part.arguments}
            from_first_call.append(call)
        elif type(part) is Reasoning and (item := _reasoning(part)):
            (from_first_call or items).append(item)
        elif type(part) is Media:
            raise Unsupported(f"{part.describe()} in an assistant message")
    # Other protocols have no `phase`. Without it, a model that left state takes its remark for a final answer.
    if from_first_call and items and any(type(part) is Reasoning and part.state for part in parts):
        items = [item | {"phase": "commentary"} if item["type"] == "message" else item for item in items]
    items += from_first_call
    while items and items[-1]["type"] == "reasoning":  # it is refused without the item that it led to
        destination.note("dropped reasoning that nothing followed")
        items.pop()
    return items


def _reasoning(part: Reasoning) -> Json | None:
    if part.state is None:  # open-weight models give their reasoning in full, and want it back
        content = [{"type": "reasoning_text", "text": part.text}]
        item = {"type": "reasoning", "id": f"rs_{digest(part.text)}", "summary": [], "content": content}
        return item if part.text else None
    if not (encrypted := part.state.get("encrypted_content")):
        return None  # a summary alone cannot stand for the reasoning
    summary = [{"type": "summary_text", "text": part.text}] if part.text else []
    return present(type="reasoning", id=part.state.get("id"), summary=summary, encrypted_content=encrypted)


def _content(parts: Sequence[Part]) -> str | list[Json]:
    texts = [part.text for part in parts if type(part) is Text and not (part.cache and _breakpoint(part))]
    if len(texts) == len(parts):
        return "\n".join(texts)
    return [_part(part) | _breakpoint(part) for part in parts if isinstance(part, Text | Media)]


def _breakpoint(part: Part) -> Json:
    """The field for a part's cache mark, if the client gave it in OpenAI's form."""
    mark = getattr(part, "cache", None)
    return {name: mark} if mark and (name := mark_name(mark)) != "cache_control" else {}


def _part(part: Text | Media) -> Json:
    if isinstance(part, Text):
        return {"type": "input_text", "text": part.text}
    if part.kind == "image":
        return {"type": "input_image", "image_url": part.as_url(), "detail": part.detail or "auto"}
    if part.url:
        return {"type": "input_file", "file_url": part.url}
    return {"type": "input_file", "filename": part.name or "document.pdf", "file_data": part.as_url()}


def _tool_fields(conversation: Conversation, destination: Destination) -> Json:
    choice: str | Json | None = None
    if given := conversation.tool_choice:
        choice = {"type": "function", "name": given.forced} if given.forced else given.mode
    tools = [_tool(fitted_tool(tool, destination)) for tool in conversation.offered_tools()]
    return present(tools=tools, tool_choice=choice, parallel_tool_calls=conversation.parallel_tools)


def _tool(tool: Tool) -> Json:
    # Left out, `strict` means true here, and makes every optional argument required.
    written = {"type": "function", "name": tool.name, "parameters": tool.parameters, "strict": bool(tool.strict)}
    if tool.description:
        written["description"] = tool.description
    return written


def _format(output: OutputFormat) -> Json:
    if output.schema is None:
        return {"type": "json_object"}
    return present(
        type="json_schema",
        name=output.name or "response",
        description=output.description,
        schema=output.schema,
        strict=bool(output.strict),
    )


def _reasoning_settings(thinking: Thinking) -> Json:
    """The `reasoning` object. It asks for a summary, without which no reasoning text would come back."""
    is_hidden = thinking.off or thinking.display == "omitted"
    return present(effort=thinking.as_effort(), summary=None if is_hidden else "auto")
