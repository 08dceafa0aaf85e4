"""A lowered conversation, written as a Messages request. Converse, which has the same rules, shares the helpers."""

import re
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from providers.wire.conversation import (
    EFFORT_BUDGETS,
    Conversation,
    Media,
    Message,
    OutputFormat,
    Part,
    Thinking,
    Tool,
    as_cache_control,
)
from providers.wire.errors import Unsupported
from providers.wire.json import Json, present, without
from providers.wire.messages import json_prompt
from providers.wire.messages.blocks_out import marked, write_blocks
from providers.wire.messages.patch import SAMPLING
from providers.wire.messages.schemas import as_grammar
from providers.wire.messages.thinking import with_budget_in_range, with_turn_checked, without_thinking
from providers.wire.protocol import Destination
from providers.wire.tool_schemas import as_tool_input

DEFAULT_MAX_TOKENS = 32000  # a model that cannot write this much says so, and repair takes its word
BLANK_MESSAGE = "(empty)"
_MAX_CACHE_MARKS = 4
_USER_ID = re.compile(r"[A-Za-z0-9_-]{1,256}")  # Anthropic refuses what looks like an email address


def write_request(conversation: Conversation, destination: Destination) -> Json:
    system, messages = _messages(conversation.messages, destination)
    limit = destination.clamp("max_tokens", conversation.max_tokens) or destination.max_output_tokens
    body: Json = {"model": destination.model, "max_tokens": limit or DEFAULT_MAX_TOKENS, "messages": messages}
    if conversation.tools:
        body |= _tool_fields(conversation, destination)
    if conversation.thinking:
        body = with_thinking(body, conversation.thinking, destination)
    if conversation.output:
        _ask_for_json(body, system, conversation.output, destination)
    if system:
        body["system"] = system
    body |= write_sampling(conversation, body, destination)
    if stops := stop_sequences(conversation, destination):
        body["stop_sequences"] = stops
    if conversation.cache_key:
        destination.note("dropped prompt_cache_key")
    if destination.stream:
        body["stream"] = True
    if conversation.options:
        user = "user" if "user" in conversation.options else "safety_identifier"
        body |= destination.options(conversation, user, "cache_control")
        if user in body:
            body["metadata"] = {"user_id": destination.user_id(body.pop(user), _USER_ID)}
    fit_cache_marks(body, destination)
    return body


def write_turns(
    given: Sequence[Message], write: Callable[[Sequence[Part]], list[Json]]
) -> tuple[list[Json], list[Json]]:
    """The system prompt's blocks, and the turns, with each run of one role as one message. A user's may be empty."""
    system: list[Json] = []
    turns: list[Json] = []
    for message in given:
        role, blocks = message.role, write(message.parts)
        if role == "assistant" and (media := [part for part in message.parts if type(part) is Media]):
            raise Unsupported(f"{media[0].describe()} in an assistant message")
        if role == "system" and not turns:
            system += blocks
        elif turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        elif blocks or role == "user":
            turns.append({"role": role, "content": blocks})
    if not turns or turns[-1]["role"] == "assistant":  # it would be taken for a prefill
        turns.append({"role": "user", "content": []})
    return system, turns


def _messages(given: Sequence[Message], destination: Destination) -> tuple[list[Json], list[Json]]:
    system, turns = write_turns(given, lambda parts: write_blocks(parts, destination))
    for turn in turns:
        if not turn["content"]:
            destination.note("blank user message replaced by a note")
            turn["content"].append({"type": "text", "text": BLANK_MESSAGE})
    return system, turns


def _tool_fields(conversation: Conversation, destination: Destination) -> Json:
    choice: Json | None = None
    if given := conversation.tool_choice:
        mode = "any" if given.mode == "required" else given.mode
        choice = {"type": "tool", "name": given.forced} if given.forced else {"type": mode}
    if conversation.parallel_tools is False and choice != {"type": "none"}:
        choice = (choice or {"type": "auto"}) | {"disable_parallel_tool_use": True}
    return present(tools=[write_tool(tool, destination) for tool in conversation.offered_tools()], tool_choice=choice)


def write_tool(tool: Tool, destination: Destination) -> Json:
    schema = as_tool_input(tool.parameters)
    if schema is not tool.parameters:
        destination.note("rewrote the top level of a tool schema")
    written = present(name=tool.name, description=tool.description, input_schema=schema)
    if tool.strict and as_grammar(schema) == schema:
        written["strict"] = True
    elif tool.strict:
        destination.note("dropped tools[].strict")
    return marked(written, tool.cache)


def with_thinking(body: Json, thinking: Thinking, destination: Destination) -> Json:
    if destination.quirks.thinking_style == "effort":
        body = _with_effort(body, thinking, destination)
        if thinking.off:  # some of these models refuse to be told not to think
            return body
        body["thinking"] = {"type": "adaptive", "display": "summarized"}
    elif thinking.off:
        return body | {"thinking": {"type": "disabled"}}
    else:
        body["thinking"] = {"type": "enabled", "budget_tokens": thinking.as_budget() or EFFORT_BUDGETS["medium"]}
        # Some models think whatever they are told. Where a budget cannot be sent, an effort still steers them.
        trial = replace(destination, adjusted=[])
        if destination.quirks.thinking_style == "auto" and "thinking" not in _if_allowed(body, trial):
            body = _with_effort(body, thinking, destination)
    return _if_allowed(body, destination)


def _with_effort(body: Json, thinking: Thinking, destination: Destination) -> Json:
    effort = destination.effort(thinking, {"none": "low", "minimal": "low"})
    return body | {"output_config": {"effort": effort}} if effort else body


def _if_allowed(body: Json, destination: Destination) -> Json:
    """The body, less its `thinking` if Anthropic would refuse that."""
    if body.get("tool_choice", {}).get("type") in ("any", "tool"):
        return without_thinking(body, destination, "a tool call is forced")
    return with_budget_in_range(with_turn_checked(body, destination), destination)


def _ask_for_json(body: Json, system: list[Json], output: OutputFormat, destination: Destination) -> None:
    """Asks for JSON natively if possible, and else in the prompt. The reply is validated either way."""
    if output.description:
        destination.note("dropped the output format's description")
    if schema := output_grammar(output, destination):
        body.setdefault("output_config", {})["format"] = {"type": "json_schema", "schema": schema}
        return
    destination.note(json_prompt.NOTE)
    system.append(json_prompt.json_instruction(output.schema))


def output_grammar(output: OutputFormat, destination: Destination) -> Json | None:
    """The output's schema as Anthropic can enforce it, if it can."""
    schema = None if output.schema is None else as_grammar(output.schema)
    if schema and schema != output.schema:
        destination.note("adapted the output schema")
    return schema


def stop_sequences(conversation: Conversation, destination: Destination) -> list[str]:
    stops = [stop for stop in conversation.stop if stop.strip()]
    if len(stops) < len(conversation.stop):
        destination.note("dropped blank stop sequences")
    return stops


def write_sampling(conversation: Conversation, body: Json, destination: Destination) -> Json:
    settings = destination.sampling(conversation, SAMPLING)
    if body.get("thinking", {}).get("type") in ("enabled", "adaptive"):  # a thinking model takes only its defaults
        for name in settings:
            destination.note(f"dropped {name}")
        return {}
    return within_range(settings, destination)


def within_range(settings: Json, destination: Destination) -> Json:
    if isinstance(temperature := settings.get("temperature"), int | float) and temperature > 1:
        destination.note("clamped temperature to 1")
        settings["temperature"] = 1
    if isinstance(top_k := settings.get("top_k"), float):  # Gemini's is a float
        settings["top_k"] = int(top_k)
    return settings


def fit_cache_marks(body: Json, destination: Destination) -> None:
    """Puts the cache marks in Anthropic's form. Of too many it keeps the last, since each covers all before it."""
    places = (body.get("tools", ()), body.get("system", ()), *[turn["content"] for turn in body["messages"]], [body])
    marks = [block for blocks in places for block in blocks if "cache_control" in block]
    for block in marks[:-_MAX_CACHE_MARKS]:
        destination.note(f"dropped cache_control before the last {_MAX_CACHE_MARKS}")
        del block["cache_control"]
    short_lived = False
    for block in marks[-_MAX_CACHE_MARKS:]:
        mark = block["cache_control"]
        block["cache_control"] = as_cache_control(mark)
        if "ttl" in mark and "ttl" not in block["cache_control"]:
            destination.note("dropped prompt_cache_breakpoint.ttl")
        if block["cache_control"].get("ttl") != "1h":
            short_lived = True
        elif short_lived:  # Anthropic refuses a longer lifetime after a shorter one
            destination.note("dropped cache_control.ttl after a shorter one")
            block["cache_control"] = without(block["cache_control"], "ttl")
