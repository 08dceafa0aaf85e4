"""A text reply in each protocol: the whole body, and the stream as one write for each piece of text."""

from typing import NamedTuple

from msgspec.json import encode

INPUT_TOKENS, OUTPUT_TOKENS = 1000, 100


class Reply(NamedTuple):
    whole: bytes
    writes: list[bytes]


def chat(model, pieces, input_tokens):
    head = {"id": "chatcmpl-bench", "created": 1_800_000_000, "model": model}
    usage = {"prompt_tokens": input_tokens, "completion_tokens": OUTPUT_TOKENS}
    usage["total_tokens"] = input_tokens + OUTPUT_TOKENS

    def chunk(delta, finish=None):
        choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish}
        return _data({**head, "object": "chat.completion.chunk", "choices": [choice]})

    choice = {"index": 0, "message": {"role": "assistant", "content": "".join(pieces)}, "finish_reason": "stop"}
    usage_chunk = _data({**head, "object": "chat.completion.chunk", "choices": [], "usage": usage})
    return _reply(
        {**head, "object": "chat.completion", "choices": [choice], "usage": usage},
        opening=[chunk({"role": "assistant", "content": ""})],
        deltas=[chunk({"content": piece}) for piece in pieces],
        closing=[chunk({}, "stop"), usage_chunk, b"data: [DONE]\n\n"],
    )


def responses(model, pieces, input_tokens):
    numbers = iter(range(len(pieces) + 8))

    def event(name, **fields):
        return _event(f"response.{name}", sequence_number=next(numbers), **fields)

    part = {"type": "output_text", "text": "".join(pieces), "annotations": []}
    item = {"type": "message", "id": "msg_bench", "role": "assistant", "status": "completed", "content": [part]}
    usage = {"input_tokens": input_tokens, "output_tokens": OUTPUT_TOKENS, "total_tokens": input_tokens + OUTPUT_TOKENS}
    usage["input_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    head = {"id": "resp_bench", "object": "response", "created_at": 1_800_000_000, "model": model}
    head |= {"tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
    whole = {**head, "status": "completed", "output": [item], "usage": usage}
    place = {"item_id": item["id"], "output_index": 0, "content_index": 0}
    return _reply(
        whole,
        opening=[
            event("created", response={**head, "status": "in_progress", "output": []}),
            event("output_item.added", output_index=0, item={**item, "status": "in_progress", "content": []}),
            event("content_part.added", **place, part={**part, "text": ""}),
        ],
        deltas=[event("output_text.delta", **place, delta=piece, logprobs=[]) for piece in pieces],
        closing=[
            event("output_text.done", **place, text=part["text"], logprobs=[]),
            event("content_part.done", **place, part=part),
            event("output_item.done", output_index=0, item=item),
            event("completed", response=whole),
        ],
    )


def messages(model, pieces, input_tokens):
    head = {"id": "msg_bench", "type": "message", "role": "assistant", "model": model}
    stop = {"stop_reason": "end_turn", "stop_sequence": None}
    usage = {"input_tokens": input_tokens, "output_tokens": OUTPUT_TOKENS}
    started = {**head, "content": [], "stop_reason": None, "usage": {**usage, "output_tokens": 1}}
    return _reply(
        {**head, "content": [{"type": "text", "text": "".join(pieces)}], **stop, "usage": usage},
        opening=[
            _event("message_start", message=started),
            _event("content_block_start", index=0, content_block={"type": "text", "text": ""}),
        ],
        deltas=[_event("content_block_delta", index=0, delta={"type": "text_delta", "text": text}) for text in pieces],
        closing=[
            _event("content_block_stop", index=0),
            _event("message_delta", delta=stop, usage=usage),
            _event("message_stop"),
        ],
    )


def gemini(model, pieces, input_tokens):
    def body(text, written, **finish):
        candidate = {"content": {"role": "model", "parts": [{"text": text}]}, "index": 0, **finish}
        usage = {"promptTokenCount": input_tokens, "candidatesTokenCount": written}
        usage["totalTokenCount"] = input_tokens + written
        return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": model, "responseId": "bench"}

    return _reply(
        body("".join(pieces), OUTPUT_TOKENS, finishReason="STOP"),
        opening=[],
        deltas=[_data(body(piece, written), end=b"\r\n\r\n") for written, piece in enumerate(pieces, 1)],
        closing=[_data(body("", OUTPUT_TOKENS, finishReason="STOP"), end=b"\r\n\r\n")],
    )


def _reply(whole, opening, deltas, closing):
    deltas[0] = b"".join([*opening, deltas[0]])
    deltas[-1] = b"".join([deltas[-1], *closing])
    return Reply(encode(whole), deltas)


def _data(payload, end=b"\n\n"):
    return b"data: " + encode(payload) + end


def _event(name, **fields):
    return f"event: {name}\n".encode() + _data({"type": name, **fields})


REPLIES = {"chat": chat, "responses": responses, "messages": messages, "gemini": gemini}
