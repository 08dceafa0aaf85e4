"""Answers in Anthropic Messages."""

from tests.support.fake.exchange import Piece, event, new_id

FINISH = {"stop": "end_turn", "length": "max_tokens", "filter": "refusal"}
ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
    504: "timeout_error",
    529: "overloaded_error",
}


def whole(reply, request, signer):
    content = []
    if reply.reasoning is not None:
        content.append({"type": "thinking", "thinking": reply.reasoning, "signature": signer.sign(reply.reasoning)})
    if reply.text:
        content.append({"type": "text", "text": reply.whole_text})
    content += [_tool_use(call, call.parsed) for call in reply.calls]
    return _message(reply, request) | {"content": content, "stop_reason": _finish(reply)}


def stream(reply, request, signer):
    opening = _message(reply, request)
    totals = {}
    if reply.usage:
        details = opening["usage"].pop("output_tokens_details")
        totals = {"usage": {"output_tokens": reply.usage.total_output, "output_tokens_details": details}}
        opening["usage"]["output_tokens"] = 1
    frames = [event("message_start", message=opening), event("ping")]
    for index, (block, deltas) in enumerate(_blocks(reply, signer)):
        start = event("content_block_start", index=index, content_block=block)
        frames.append(Piece(start) if block["type"] == "tool_use" else start)
        for delta in deltas:
            frame = event("content_block_delta", index=index, delta=delta)
            frames.append(frame if delta["type"] == "signature_delta" else Piece(frame))
        frames.append(event("content_block_stop", index=index))
    stop = {"stop_reason": _finish(reply), "stop_sequence": None}
    return frames, [event("message_delta", delta=stop, **totals), event("message_stop")]


def error(error):
    kind = error.code or ERROR_TYPES.get(error.status, "api_error" if error.status >= 500 else "invalid_request_error")
    details = {"type": kind, "message": error.message} | error.extra
    return {"type": "error", "error": details, "request_id": new_id("req_")}


def error_frame(failure):
    return event("error", **error(failure))


def token_count(tokens):
    return {"input_tokens": tokens}


def models(names):
    rows = [{"type": "model", "id": name, "display_name": name, "created_at": "2025-01-01T00:00:00Z"} for name in names]
    return {"data": rows, "has_more": False, "first_id": None, "last_id": None}


def _blocks(reply, signer):
    if reply.reasoning is not None:
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in reply.reasoning_pieces]
        deltas.append({"type": "signature_delta", "signature": signer.sign(reply.reasoning)})
        yield {"type": "thinking", "thinking": "", "signature": ""}, deltas
    if reply.text:
        yield {"type": "text", "text": ""}, [{"type": "text_delta", "text": piece} for piece in reply.text_pieces]
    for call in reply.calls:
        yield _tool_use(call, {}), [{"type": "input_json_delta", "partial_json": piece} for piece in call.pieces]


def _tool_use(call, arguments):
    return {"type": "tool_use", "id": call.id or new_id("toolu_"), "name": call.name, "input": arguments}


def _finish(reply):
    return "tool_use" if reply.calls and reply.finish == "stop" else FINISH.get(reply.finish, reply.finish)


def _message(reply, request):
    message = {"id": new_id("msg_"), "type": "message", "role": "assistant", "model": reply.model or request.model}
    message |= {"content": [], "stop_reason": None, "stop_sequence": None}
    if usage := reply.usage:
        message["usage"] = {
            "input_tokens": usage.input,
            "cache_creation_input_tokens": usage.cache_write,
            "cache_read_input_tokens": usage.cache_read,
            "output_tokens": usage.total_output,
            "output_tokens_details": {"thinking_tokens": usage.reasoning},
        }
    return message
