"""Neutral events, written as Responses events."""

import time
from collections.abc import Sequence

from providers.wire import envelope
from providers.wire.conversation import Conversation, Media, Part, Reasoning, Refusal, Text, ToolCall
from providers.wire.errors import BadGeneration, Unsupported
from providers.wire.events import Finish, Start, Usage
from providers.wire.json import Json, parse_object
from providers.wire.protocol import Encoder
from providers.wire.responses.echo import echo
from providers.wire.responses.event_builder import EventBuilder, new_response
from providers.wire.responses.ids import make_id

_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}
_ID_PREFIXES = {"function_call": "fc", "custom_tool_call": "ctc", "tool_search_call": "tsc"}


class ResponsesEncoder(Encoder):
    """Writes Responses events. An item stays open until the next starts, as the reply may stop inside it."""

    def __init__(self, conversation: Conversation) -> None:
        self._origins = {tool.name: tool.origin for tool in conversation.tools if tool.origin}
        self._settings = echo(conversation.echoed)
        self._builder = EventBuilder()
        self._response: Json = {}
        self._output: list[Json] = []
        self._item: Json = {}  # the open item; replaced and never changed, since earlier events hold it
        self._call_ids: set[str] = set()
        self._arguments = ""
        self._streaming = False  # the open part takes deltas as they come

    def start(self, start: Start) -> Sequence[Json]:
        self._response = new_response(make_id("resp"), start.model) | self._settings
        return self._builder.open_response(self._response)

    def open(self, part: Part) -> list[Json]:
        self._streaming = False
        if isinstance(part, Text | Refusal):
            events = []
            if self._item.get("type") != "message":
                events = self._next_item("msg", {"type": "message", "role": "assistant", "content": []})
            self._streaming = True
            return events + self._builder.open_part(_content_part(part), len(self._item["content"]))
        if isinstance(part, Reasoning):
            return self._next_item("rs", {"type": "reasoning", "summary": []})
        if isinstance(part, ToolCall):
            return self._open_call(part)
        if isinstance(part, Media):
            if part.kind != "image" or part.data is None:
                raise Unsupported(f"The reply holds {part.describe()}, which Responses cannot carry.")
            return self._next_item("ig", {"type": "image_generation_call", "result": None})
        return []

    def _open_call(self, call: ToolCall) -> list[Json]:
        item = self._origins.get(call.name) or {"type": "function_call", "name": call.name}
        kind = item["type"]
        empty: Json = {"input": ""} if kind == "custom_tool_call" else {"arguments": "" if "name" in item else {}}
        # Some servers give parallel calls one id, which the SDKs take for a corrupt stream.
        call_id = make_id("call") if call.id in self._call_ids else call.id
        self._call_ids.add(call_id)
        events = self._next_item(_ID_PREFIXES[kind], item | empty | {"call_id": call_id})
        # The other kinds are unwrapped from their JSON, which takes all of it.
        self._streaming = kind == "function_call"
        return events + self._builder.open_part(self._item) if self._streaming else events

    def grow(self, text: str) -> Sequence[Json]:
        if self._streaming:
            return (self._builder.delta(text),)
        if self._item["type"] != "reasoning":
            return ()
        self._streaming = True  # only now, as reasoning that is nothing but state has no summary part
        return [*self._builder.open_part({"type": "summary_text"}), self._builder.delta(text)]

    def end(self, part: Part) -> list[Json]:
        item, events = self._item, []
        if isinstance(part, Text | Refusal):
            written = _content_part(part)
            self._item, events = item | {"content": [*item["content"], written]}, self._builder.close_part(written)
        elif isinstance(part, Reasoning):
            summary = [{"type": "summary_text", "text": part.text}] if part.text else []
            self._item = item | {"summary": summary, "encrypted_content": envelope.seal((part,))}
            events = self._builder.close_part(summary[0]) if summary else []
        elif isinstance(part, ToolCall):
            self._arguments = part.arguments
        elif isinstance(part, Media):
            self._item = item | {"result": part.data, "output_format": (part.media_type or "").partition("/")[2]}
        return events

    def _next_item(self, id_prefix: str, fields: Json) -> list[Json]:
        events = self._close_item("completed")
        self._item = {"id": make_id(id_prefix), **fields}
        if fields["type"] != "reasoning":  # OpenAI refuses reasoning that is sent back with a status
            self._item["status"] = "in_progress"
        return [*events, self._builder.open_item(self._item)]

    def _close_item(self, status: str) -> list[Json]:
        if not self._item:
            return []
        item, events = self._item | ({"status": status} if "status" in self._item else {}), []
        if item["type"] == "function_call":
            item["arguments"] = self._arguments
            events = self._builder.close_part(item)
        elif item["type"] == "custom_tool_call":
            item["input"] = _free_text(self._arguments)
            events = self._builder.whole_part(item)
        elif item["type"] == "tool_search_call":
            arguments = parse_object(self._arguments)
            if arguments is None and status == "completed":
                raise BadGeneration("the arguments of a tool search are not a JSON object")
            item["arguments"] = arguments or {}
        elif item["type"] == "image_generation_call":
            item["status"] = "completed"
        self._output.append(item)
        return [*events, self._builder.close_item(item)]

    def finish(self, finish: Finish) -> list[Json]:
        status = "completed" if finish.reason in ("stop", "tool_calls") else "incomplete"
        events = self._close_item(status)
        response = self._response | {"status": status, "output": self._output, "usage": write_usage(finish.usage)}
        if status == "incomplete":
            response["incomplete_details"] = {"reason": _INCOMPLETE.get(finish.reason) or finish.word}
        else:
            response["completed_at"] = int(time.time())
        return [*events, self._builder.event(f"response.{status}", response=response)]


def _content_part(part: Text | Refusal) -> Json:
    if isinstance(part, Refusal):
        return {"type": "refusal", "refusal": part.text}
    return {"type": "output_text", "text": part.text, "annotations": []}


def _free_text(arguments: str) -> str:
    """A custom tool's input. Some models give its one argument another name, or leave out the JSON around it."""
    match parse_object(arguments):
        case {"input": str(text)}:
            return text
        case dict(given) if len(given) <= 1 and all(isinstance(value, str) for value in given.values()):
            return "".join(given.values())
    return arguments


def write_usage(usage: Usage) -> Json | None:
    if not usage.known:
        return None
    return {
        "input_tokens": usage.all_input,
        "input_tokens_details": {"cached_tokens": usage.cache_read or 0, "cache_write_tokens": usage.cache_write or 0},
        "output_tokens": usage.all_output,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning or 0},
        "total_tokens": usage.all_input + usage.all_output,
    }
