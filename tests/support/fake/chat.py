"""Answers in OpenAI Chat Completions, and OpenAI's embeddings and model list."""

import base64
import struct

from tests.support.fake.exchange import Piece, data, new_id

CREATED = 1_700_000_000
FINISH = {"filter": "content_filter"}
ERROR_CODES = {401: "invalid_api_key", 404: "model_not_found", 429: "rate_limit_exceeded"}
VECTOR = [0.25, -0.5, 1.0]


def whole(reply, request, signer):
    message = {"role": "assistant", "content": reply.whole_text or (None if reply.calls else ""), "refusal": None}
    if reply.reasoning:
        message["reasoning_content"] = reply.reasoning
    if reply.calls:
        message["tool_calls"] = [_call(call, call.json) for call in reply.calls]
    choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": _finish(reply)}
    return _head(reply, request, "chat.completion") | {"choices": [choice]} | _usage(reply.usage)


def stream(reply, request, signer):
    head = _head(reply, request, "chat.completion.chunk")

    def chunk(finish=None, **delta):
        return data(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})

    frames = [chunk(role="assistant", content="")]
    frames += [Piece(chunk(reasoning_content=piece)) for piece in reply.reasoning_pieces]
    frames += [Piece(chunk(content=piece)) for piece in reply.text_pieces]
    for index, call in enumerate(reply.calls):
        deltas = [_call(call, ""), *({"function": {"arguments": piece}} for piece in call.pieces)]
        frames += [Piece(chunk(tool_calls=[{"index": index, **delta}])) for delta in deltas]
    ending = [chunk(_finish(reply))]
    if reply.usage and (not request.stream or (request.json.get("stream_options") or {}).get("include_usage")):
        ending.append(data(head | {"choices": []} | _usage(reply.usage)))
    return frames, [*ending, b"data: [DONE]\n\n"] if reply.done else ending


def error(error):
    kind = "server_error" if error.status >= 500 else "requests" if error.status == 429 else "invalid_request_error"
    code = error.code or ERROR_CODES.get(error.status)
    return {"error": {"message": error.message, "type": kind, "param": None, "code": code} | error.extra}


def error_frame(failure):
    return data(error(failure))


def embeddings(request):
    inputs = request.json["input"]
    count = 1 if isinstance(inputs, str) else len(inputs)
    packed = request.json.get("encoding_format") == "base64"
    vector = base64.b64encode(struct.pack("<3f", *VECTOR)).decode() if packed else VECTOR
    rows = [{"object": "embedding", "index": index, "embedding": vector} for index in range(count)]
    usage = {"prompt_tokens": count, "total_tokens": count}
    return {"object": "list", "data": rows, "model": request.model, "usage": usage}


def models(names):
    rows = [{"id": name, "object": "model", "created": CREATED, "owned_by": "system"} for name in names]
    return {"object": "list", "data": rows}


def _head(reply, request, kind):
    return {"id": new_id("chatcmpl-"), "object": kind, "created": CREATED, "model": reply.model or request.model}


def _call(call, arguments):
    return {
        "id": call.id or new_id("call_"),
        "type": "function",
        "function": {"name": call.name, "arguments": arguments},
    }


def _finish(reply):
    return "tool_calls" if reply.calls and reply.finish == "stop" else FINISH.get(reply.finish, reply.finish)


def _usage(usage):
    if usage is None:
        return {}
    counts = {
        "prompt_tokens": usage.total_input,
        "completion_tokens": usage.total_output,
        "total_tokens": usage.total_input + usage.total_output,
        "prompt_tokens_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write},
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
    }
    return {"usage": counts}
