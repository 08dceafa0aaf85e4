"""A lowered conversation, written as a Converse request."""

import re
from collections.abc import Sequence

from providers.wire import bedrock
from providers.wire.chat.patch import BRIDGE
from providers.wire.conversation import Conversation, Message, OutputFormat, Tool
from providers.wire.converse.blocks_out import BlockWriter
from providers.wire.converse.settings import write_settings
from providers.wire.json import Json, present, to_text
from providers.wire.lowering import NOTHING_SAID
from providers.wire.messages import json_prompt
from providers.wire.messages import request_out as anthropic
from providers.wire.protocol import Destination
from providers.wire.tool_names import ToolRules

# Converse takes more kinds of id than Claude behind it does.
TOOL_RULES = ToolRules(name=re.compile(r"[A-Za-z0-9_-]{1,64}"), call_id=re.compile(r"[A-Za-z0-9_-]{1,64}"))
ATTACHED = "(see attached)"
_SERVICE_TIERS = ("default", "flex", "priority", "reserved")
_CACHING_FAMILIES = ("claude", "nova")  # any other refuses a request that has a cache point
_COUNTED = ("messages", "system", "toolConfig", "additionalModelRequestFields")


def write_request(conversation: Conversation, destination: Destination) -> Json:
    tools = _tools(conversation, destination)
    system, messages = _messages(conversation.messages, BlockWriter(destination, tools_as_text=not tools), destination)
    body: Json = {"messages": messages, **write_settings(conversation, messages, destination, has_tools=bool(tools))}
    if conversation.output:
        body |= _ask_for_json(conversation.output, system, destination)
    options = destination.options(conversation, "service_tier", "cache_control")
    if (tier := options.get("service_tier", "auto")) in _SERVICE_TIERS:
        body["serviceTier"] = {"type": tier}
    elif tier != "auto":
        destination.note("dropped service_tier")
    if conversation.cache_key:
        destination.note("dropped prompt_cache_key")
    if mark := options.get("cache_control"):
        messages[-1]["content"][-1].setdefault("cache_control", mark)
    _place_cache_points(tools, system, messages, destination)
    tool_config = present(tools=tools, toolChoice=_tool_choice(conversation)) if tools else None
    return body | present(system=system or None, toolConfig=tool_config)


def count_request(body: Json, model: str) -> tuple[str, Json]:
    return bedrock.count_request(model, converse={name: body[name] for name in _COUNTED if name in body})


def _messages(given: Sequence[Message], writer: BlockWriter, destination: Destination) -> tuple[list[Json], list[Json]]:
    """The system prompt's blocks, and turns that alternate, from the user's to the user's."""
    system, turns = anthropic.write_turns(given, writer.write)
    if turns[0]["role"] != "user":
        destination.note("added a user message before the assistant's first")
        turns.insert(0, {"role": "user", "content": [{"text": NOTHING_SAID}]})
    if destination.quirks.assistant_after_tools:
        turns = [each for turn in turns for each in _with_results_alone(turn, destination)]
    for turn in turns:
        kinds = {kind for block in turn["content"] for kind in block}
        if not kinds:
            destination.note("blank user message replaced by a note")
            turn["content"].append({"text": NOTHING_SAID})
        elif "document" in kinds and "text" not in kinds:
            destination.note("added a note beside a document that had no text")
            turn["content"].insert(sum("toolResult" in block for block in turn["content"]), {"text": ATTACHED})
    return system, turns


def _with_results_alone(turn: Json, destination: Destination) -> list[Json]:
    results = [block for block in turn["content"] if "toolResult" in block]
    if len(results) in (0, len(turn["content"])):
        return [turn]
    destination.note("added an assistant message after tool results")
    rest = [block for block in turn["content"] if "toolResult" not in block]
    bridge = {"role": "assistant", "content": [{"text": BRIDGE["content"]}]}
    return [turn | {"content": results}, bridge, turn | {"content": rest}]


def _tools(conversation: Conversation, destination: Destination) -> list[Json]:
    """The tools to declare. Converse cannot forbid calls, so it is then given none; but Claude can be told itself."""
    choice = conversation.tool_choice
    if conversation.tools and choice and choice.mode == "none" and destination.quirks.model_family != "claude":
        destination.note("left out the tools, as none may be called")
        return []
    if conversation.tools and conversation.parallel_tools is False:
        destination.note("dropped parallel_tool_calls")
    return [_tool(tool, destination) for tool in conversation.offered_tools()]


def _tool(tool: Tool, destination: Destination) -> Json:
    written = anthropic.write_tool(tool, destination)
    if destination.quirks.schema_in_prompt and written.pop("strict", None):  # the model enforces no schema
        destination.note("dropped tools[].strict")
    spec = present(
        name=tool.name,
        description=tool.description or None,
        inputSchema={"json": written["input_schema"]},
        strict=written.get("strict"),
    )
    return present(toolSpec=spec, cache_control=tool.cache or None)


def _tool_choice(conversation: Conversation) -> Json | None:
    choice = conversation.tool_choice
    if choice is None or choice.mode != "required":
        return None
    return {"tool": {"name": choice.forced}} if choice.forced else {"any": {}}


def _ask_for_json(output: OutputFormat, system: list[Json], destination: Destination) -> Json:
    """Asks for JSON natively if possible, and else in the prompt. The reply is validated either way."""
    if not destination.quirks.schema_in_prompt and (schema := anthropic.output_grammar(output, destination)):
        given = present(schema=to_text(schema), name=output.name or "reply", description=output.description)
        return {"outputConfig": {"textFormat": {"type": "json_schema", "structure": {"jsonSchema": given}}}}
    if output.description:
        destination.note("dropped the output format's description")
    destination.note(json_prompt.NOTE)
    system.append({"text": json_prompt.json_instruction(output.schema)["text"]})
    return {}


def _place_cache_points(tools: list[Json], system: list[Json], messages: list[Json], destination: Destination) -> None:
    """Turns each block's `cache_control` into a block that follows it, where the model takes one."""
    places = [tools, system, *[turn["content"] for turn in messages]]
    if not (marked := [block for blocks in places for block in blocks if "cache_control" in block]):
        return
    family, wish = destination.quirks.model_family, destination.quirks.cache_breakpoints
    caches = wish == "send" or (wish == "auto" and family in _CACHING_FAMILIES)
    for block in marked:
        if not caches or not _may_precede_cache_point(block, family):
            destination.note("dropped cache_control")
            del block["cache_control"]
    anthropic.fit_cache_marks({"tools": tools, "system": system, "messages": messages}, destination)
    for blocks in places:
        for index in reversed(range(len(blocks))):
            if (mark := blocks[index].pop("cache_control", None)) is not None:
                is_long = mark.get("ttl") == "1h"
                if is_long and family == "nova":
                    destination.note("dropped cache_control.ttl")
                ttl = "1h" if is_long and family != "nova" else None
                blocks.insert(index + 1, {"cachePoint": present(type="default", ttl=ttl)})


def _may_precede_cache_point(block: Json, family: str) -> bool:
    if "document" in block:
        return family == "claude" and block["document"]["format"] == "pdf"
    return family != "nova" or "text" in block or "image" in block
