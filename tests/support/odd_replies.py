"""Replies written event by event, for servers' habits that the fake upstream does not have.

upstream.script(chat({"content": "Low"}, call('{"port": "A"}'), finish="stop"))
upstream.script(messages(block_start(0, type="text"), text_delta(0, "Low")))
upstream.script(responses(added(0, **MESSAGE), delta("output_text", "Low"), completed()))
upstream.script(gemini({"text": "Low"}))
"""

import json

from tests.support.upstream import Raw

HEAD = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m"}
MESSAGE = {"type": "message", "id": "msg_1", "role": "assistant", "content": []}
FUNCTION_CALL = {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "tide", "arguments": ""}
RESPONSE = {"id": "resp_1", "object": "response", "created_at": 1, "model": "m", "output": []}
CREATED = {"type": "response.created", "response": RESPONSE | {"status": "in_progress"}}
MESSAGE_START = {
    "type": "message_start",
    "message": {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "content": []}
    | {"usage": {"input_tokens": 5, "output_tokens": 0}},
}


def stream(*payloads):
    """An event for each payload. Text is the event's data, and bytes are sent as they are."""
    data = (one if isinstance(one, str | bytes) else json.dumps(one) for one in payloads)
    return Raw([one if isinstance(one, bytes) else f"data: {one}\n\n".encode() for one in data])


def chunk(delta, finish=None, **fields):
    return HEAD | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish, **fields}]}


def chat(*deltas, finish="stop"):
    return stream(*map(chunk, deltas), chunk({}, finish), "[DONE]")


def completion(finish="stop", **message):
    choice = {"index": 0, "message": {"role": "assistant", "content": None} | message, "finish_reason": finish}
    return HEAD | {"object": "chat.completion", "choices": [choice]}


def call(arguments, name="tide", **fields):
    """A delta that opens a call. A field that is None is left out."""
    fields = {"index": 0, "id": "c1", "type": "function"} | fields
    function = {"arguments": arguments} | ({"name": name} if name else {})
    return {"tool_calls": [{key: value for key, value in fields.items() if value is not None} | {"function": function}]}


def more(arguments, index=0, **fields):
    return call(arguments, **{"name": None, "index": index, "id": None, "type": None} | fields)


def messages(*events, reason="end_turn"):
    ending = {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 3}}
    return stream(MESSAGE_START, *events, ending, {"type": "message_stop"})


def block_start(index, **block):
    return {"type": "content_block_start", "index": index, "content_block": block}


def tool_use(index, **fields):
    return block_start(index, **{"type": "tool_use", "id": "c1", "name": "tide", "input": {}} | fields)


def block_delta(index, kind, **fields):
    return {"type": "content_block_delta", "index": index, "delta": {"type": f"{kind}_delta", **fields}}


def text_delta(index, text):
    return block_delta(index, "text", text=text)


def json_delta(index, piece):
    return block_delta(index, "input_json", partial_json=piece)


def block_stop(index):
    return {"type": "content_block_stop", "index": index}


def responses(*events):
    return stream(CREATED, *events)


def added(index, **item):
    return {"type": "response.output_item.added", "output_index": index, "item": item}


def item_done(index, **item):
    return {"type": "response.output_item.done", "output_index": index, "item": item}


def delta(kind, piece, index=0, **fields):
    return {"type": f"response.{kind}.delta", "output_index": index, "delta": piece, **fields}


def said(text):
    return MESSAGE | {"status": "completed", "content": [{"type": "output_text", "text": text, "annotations": []}]}


def completed(*output, **fields):
    return {"type": "response.completed", "response": RESPONSE | {"status": "completed", "output": output} | fields}


def candidate(*parts, **fields):
    return {"candidates": [{"content": {"role": "model", "parts": list(parts)}, **fields}]}


def gemini(*parts, reason="STOP"):
    return stream(*map(candidate, parts[:-1]), candidate(parts[-1], finishReason=reason))


def text_in_pieces(protocol, pieces):
    """A well-formed stream of this text."""
    if protocol == "chat":
        return chat({"role": "assistant"}, *({"content": piece} for piece in pieces))
    if protocol == "messages":
        return messages(block_start(0, type="text", text=""), *(text_delta(0, one) for one in pieces), block_stop(0))
    if protocol == "gemini":
        return gemini(*({"text": piece} for piece in pieces))
    whole, place = said("".join(pieces)), {"item_id": "msg_1", "output_index": 0, "content_index": 0}
    opening = {"type": "response.content_part.added", **place, "part": said("")["content"][0]}
    deltas = (delta("output_text", piece, **place) for piece in pieces)
    ending = {"type": "response.output_text.done", **place, "text": "".join(pieces)}
    closing = {"type": "response.content_part.done", **place, "part": whole["content"][0]}
    events = (CREATED, added(0, **MESSAGE), opening, *deltas, ending, closing, item_done(0, **whole), completed(whole))
    return stream(*(event | {"sequence_number": number} for number, event in enumerate(events)))


def arguments_in_pieces(protocol, pieces):
    """A stream of one call to `tide`. Gemini has no such pieces."""
    if protocol == "chat":
        return chat(call(""), *map(more, pieces), finish="tool_calls")
    if protocol == "messages":
        return messages(tool_use(0), *(json_delta(0, piece) for piece in pieces), block_stop(0), reason="tool_use")
    deltas = (delta("function_call_arguments", piece, item_id="fc_1") for piece in pieces)
    whole = FUNCTION_CALL | {"arguments": "".join(pieces)}
    return responses(added(0, **FUNCTION_CALL), *deltas, item_done(0, **whole), completed(whole))
