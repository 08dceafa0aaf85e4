"""Answers in Gemini, as a model that signs its function calls."""

from tests.support.fake.exchange import Piece, data, new_id

CRLF = b"\r\n\r\n"
FINISH = {"stop": "STOP", "length": "MAX_TOKENS", "filter": "SAFETY"}
STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    402: "RESOURCE_EXHAUSTED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
    529: "UNAVAILABLE",
}


def whole(reply, request, signer):
    parts = [{"text": reply.reasoning, "thought": True}] if reply.reasoning else []
    if reply.text or not reply.calls:
        parts.append({"text": reply.whole_text} | _text_signature(reply, signer))
    return _last_chunk(reply, _head(reply, request), parts + _calls(reply, signer))


def stream(reply, request, signer):
    head = _head(reply, request)
    parts = [{"text": piece, "thought": True} for piece in reply.reasoning_pieces]
    parts += [{"text": piece} for piece in reply.text_pieces]
    frames = [Piece(data(_chunk(head, [part]), CRLF)) for part in parts + _calls(reply, signer)]
    return frames, [data(_last_chunk(reply, head, [{"text": ""} | _text_signature(reply, signer)]), CRLF)]


def error(error):
    status = error.code or STATUSES.get(error.status, "INTERNAL" if error.status >= 500 else "INVALID_ARGUMENT")
    return {"error": {"code": error.status, "message": error.message, "status": status} | error.extra}


def error_frame(failure):
    return data(error(failure), CRLF)


def token_count(tokens):
    return {"totalTokens": tokens}


def models(names):
    methods = ["generateContent", "countTokens"]
    return {"models": [{"name": f"models/{name}", "supportedGenerationMethods": methods} for name in names]}


def _calls(reply, signer):
    parts = [
        {"functionCall": {"name": call.name, "args": call.parsed} | ({"id": call.id} if call.id else {})}
        for call in reply.calls
    ]
    if parts:
        parts[0]["thoughtSignature"] = signer.sign(reply.reasoning or "")
    return parts


def _text_signature(reply, signer):
    """A turn that reasoned and called nothing is signed on its last text part."""
    return {} if reply.calls or reply.reasoning is None else {"thoughtSignature": signer.sign(reply.reasoning)}


def _head(reply, request):
    return {"modelVersion": reply.model or request.model, "responseId": new_id("")}


def _chunk(head, parts, **candidate):
    return {"candidates": [{"content": {"role": "model", "parts": parts}, "index": 0, **candidate}], **head}


def _last_chunk(reply, head, parts):
    chunk = _chunk(head, parts, finishReason=FINISH.get(reply.finish, reply.finish))
    if usage := reply.usage:
        counts = {
            "promptTokenCount": usage.total_input,
            "candidatesTokenCount": usage.output,
            "cachedContentTokenCount": usage.cache_read,
            "thoughtsTokenCount": usage.reasoning,
            "totalTokenCount": usage.total_input + usage.total_output,
        }
        chunk["usageMetadata"] = {name: count for name, count in counts.items() if count}
    return chunk
