"""What a client gets out of a reply. Each reader takes its JSON payloads and gives the text and the normal ending."""

from msgspec.json import decode


def text_of(protocol, stream, body):
    """The reply's text. One that reports an error, or does not end normally, raises ValueError."""
    if stream:
        data = (line[5:].strip() for line in body.splitlines() if line.startswith(b"data:"))
        payloads = [decode(payload) for payload in data if payload != b"[DONE]"]
    else:
        payloads = [decode(body)]
    if errors := [payload["error"] for payload in payloads if payload.get("error")]:
        raise ValueError(f"an error in the reply: {errors[0]}")
    pieces, ended = _READERS[protocol](payloads, stream)
    if not ended:
        raise ValueError("the reply has no normal ending")
    return "".join(pieces)


def _chat(payloads, stream):
    choices = [choice for payload in payloads for choice in payload["choices"]]
    pieces = [choice["delta" if stream else "message"].get("content") or "" for choice in choices]
    return pieces, any(choice.get("finish_reason") == "stop" for choice in choices)


def _responses(payloads, stream):
    last = payloads[-1]
    if stream:
        pieces = [event["delta"] for event in payloads if event["type"] == "response.output_text.delta"]
        return pieces, last["type"] == "response.completed"
    return [part["text"] for item in last["output"] for part in item["content"]], last["status"] == "completed"


def _messages(payloads, stream):
    last = payloads[-1]
    if stream:
        deltas = [event["delta"] for event in payloads if "delta" in event]
        ended = deltas[-1].get("stop_reason") == "end_turn" and last["type"] == "message_stop"
        return [delta.get("text", "") for delta in deltas], ended
    return [block["text"] for block in last["content"]], last["stop_reason"] == "end_turn"


def _gemini(payloads, stream):
    candidates = [candidate for payload in payloads for candidate in payload.get("candidates", ())]
    parts = [part for candidate in candidates for part in candidate.get("content", {}).get("parts", ())]
    return [part["text"] for part in parts], candidates[-1].get("finishReason") == "STOP"


_READERS = {"chat": _chat, "responses": _responses, "messages": _messages, "gemini": _gemini}
