"""Answers in OpenAI Responses."""

import itertools

from tests.support.fake import chat
from tests.support.fake.exchange import Piece, event, new_id

INCOMPLETE = {"length": "max_output_tokens", "filter": "content_filter"}

error = chat.error


def whole(reply, request, signer):
    return _response(reply, request, [item for item, _ in _items(reply, request, signer)])


def stream(reply, request, signer):
    items = _items(reply, request, signer)
    final = _response(reply, request, [item for item, _ in items])
    opening = final | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    numbers = itertools.count()

    def emit(name, /, **fields):
        return event(f"response.{name}", sequence_number=next(numbers), **fields)

    frames = [emit("created", response=opening), emit("in_progress", response=opening)]
    for index, (item, pieces) in enumerate(items):
        place = {"item_id": item["id"], "output_index": index}
        frames += ITEM_EVENTS[item["type"]](emit, item, pieces, place)
        frames.append(emit("output_item.done", output_index=index, item=item))
    return frames, [emit(final["status"], response=final)]


def error_frame(failure):
    return event("error", sequence_number=2, **error(failure))


def token_count(tokens):
    return {"object": "response.input_tokens", "input_tokens": tokens}


def _items(reply, request, signer):
    """Each output item, with the pieces that it streams as."""
    items = []
    if reply.reasoning is not None:
        summary = [{"type": "summary_text", "text": reply.reasoning}] if reply.reasoning else []
        item = {"id": new_id("rs_"), "type": "reasoning", "summary": summary}
        if request.json.get("store") is False or "reasoning.encrypted_content" in (request.json.get("include") or []):
            item["encrypted_content"] = signer.sign(reply.reasoning)
        items.append((item, reply.reasoning_pieces))
    if reply.text:
        content = [{"type": "output_text", "text": reply.whole_text, "annotations": [], "logprobs": []}]
        item = {"id": new_id("msg_"), "type": "message", "status": "completed", "role": "assistant", "content": content}
        items.append((item, reply.text_pieces))
    for call in reply.calls:
        item = {"id": new_id("fc_"), "type": "function_call", "status": "completed", "name": call.name}
        items.append((item | {"call_id": call.id or new_id("call_"), "arguments": call.json}, call.pieces))
    return items


def _reasoning_events(emit, item, pieces, place):
    opened = {"id": item["id"], "type": "reasoning", "summary": []}
    yield emit("output_item.added", output_index=place["output_index"], item=opened)
    for part in item["summary"]:
        yield emit("reasoning_summary_part.added", **place, summary_index=0, part=part | {"text": ""})
        for piece in pieces:
            yield Piece(emit("reasoning_summary_text.delta", **place, summary_index=0, delta=piece))
        yield emit("reasoning_summary_text.done", **place, summary_index=0, text=part["text"])
        yield emit("reasoning_summary_part.done", **place, summary_index=0, part=part)


def _message_events(emit, item, pieces, place):
    [part] = item["content"]
    opened = item | {"status": "in_progress", "content": []}
    yield emit("output_item.added", output_index=place["output_index"], item=opened)
    yield emit("content_part.added", **place, content_index=0, part=part | {"text": ""})
    for piece in pieces:
        yield Piece(emit("output_text.delta", **place, content_index=0, delta=piece, logprobs=[]))
    yield emit("output_text.done", **place, content_index=0, text=part["text"], logprobs=[])
    yield emit("content_part.done", **place, content_index=0, part=part)


def _call_events(emit, item, pieces, place):
    opened = item | {"status": "in_progress", "arguments": ""}
    yield Piece(emit("output_item.added", output_index=place["output_index"], item=opened))
    for piece in pieces:
        yield Piece(emit("function_call_arguments.delta", **place, delta=piece))
    yield emit("function_call_arguments.done", **place, name=item["name"], arguments=item["arguments"])


ITEM_EVENTS = {"reasoning": _reasoning_events, "message": _message_events, "function_call": _call_events}


def _response(reply, request, output):
    complete = reply.finish == "stop"
    return {
        "id": new_id("resp_"),
        "object": "response",
        "created_at": chat.CREATED,
        "model": reply.model or request.model,
        "status": "completed" if complete else "incomplete",
        "error": None,
        "incomplete_details": None if complete else {"reason": INCOMPLETE.get(reply.finish, reply.finish)},
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": reply.usage and _usage(reply.usage),
    }


def _usage(usage):
    return {
        "input_tokens": usage.total_input,
        "input_tokens_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write},
        "output_tokens": usage.total_output,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning},
        "total_tokens": usage.total_input + usage.total_output,
    }
