"""Between a whole message and its stream events."""

from collections.abc import Iterator, Sequence

from providers.wire.errors import BadGeneration, Garbled, UpstreamError
from providers.wire.json import Json, parse_object, to_text, without
from providers.wire.messages.stream_in import merge_usage

_ENDING = ("stop_reason", "stop_sequence", "stop_details", "container")


def unfold(body: Json) -> Sequence[Json]:
    if body.get("error") or not isinstance(body.get("content"), list):
        is_error = body.keys() & {"error", "message", "detail"}
        raise UpstreamError(body) if is_error else Garbled("the reply has no content")
    ending = {name: body[name] for name in _ENDING if name in body}
    events: list[Json] = [{"type": "message_start", "message": body | dict.fromkeys(ending) | {"content": []}}]
    for index, block in enumerate(body["content"]):
        start, *deltas = _unfold_block(block)
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    if body.get("stop_reason"):
        usage = body.get("usage") or {}
        events += [{"type": "message_delta", "delta": ending, "usage": usage}, {"type": "message_stop"}]
    return events


def _unfold_block(block: Json) -> Iterator[Json]:
    """The block as it starts, and then its deltas."""
    match block:
        case {"type": "text", "text": text}:
            citations = block.get("citations") or ()
            yield block | ({"text": "", "citations": []} if citations else {"text": ""})
            yield from ({"type": "citations_delta", "citation": citation} for citation in citations)
            yield {"type": "text_delta", "text": text}
        case {"type": "thinking", "thinking": text}:
            yield block | {"thinking": "", "signature": ""}
            yield {"type": "thinking_delta", "thinking": text}
            yield {"type": "signature_delta", "signature": block.get("signature") or ""}
        case {"type": "tool_use" | "server_tool_use" | "mcp_tool_use", "input": dict(arguments)}:
            yield block | {"input": {}}
            yield {"type": "input_json_delta", "partial_json": to_text(arguments)}
        case _:
            yield block


def fold(events: Sequence[Json]) -> Json:
    message: Json = {}
    blocks: list[tuple[Json, list[Json]]] = []  # each as it started, with its deltas
    deltas_at: dict[object, list[Json]] = {}
    for event in events:
        match event.get("type"):
            case "content_block_delta":
                deltas_at.setdefault(event["index"], []).append(event["delta"])
            case "content_block_start":
                deltas_at[event["index"]] = []
                blocks.append((event["content_block"], deltas_at[event["index"]]))
            case "message_start":
                message |= event["message"]
            case "message_delta":
                message |= without(event, "type", "delta", "usage") | (event.get("delta") or {})
                if isinstance(usage := event.get("usage"), dict):
                    earlier = given if isinstance(given := message.get("usage"), dict) else {}
                    message["usage"] = merge_usage(earlier, usage)
    is_cut = message.get("stop_reason") in ("max_tokens", "model_context_window_exceeded")
    folded = [_fold_block(start, deltas, is_cut) for start, deltas in blocks]
    return message | {"content": [*(message.get("content") or ()), *folded]}


def _fold_block(start: Json, deltas: list[Json], is_cut: bool) -> Json:
    block = dict(start)
    pieces: dict[str, list[str]] = {}
    citations = []
    for delta in deltas:
        for name, value in delta.items():
            if name == "citation":
                citations.append(value)
            elif name == "signature" or not isinstance(value, str):
                block[name] = value
            elif name != "type":
                pieces.setdefault(name, []).append(value)
    if citations:
        block["citations"] = [*(block.get("citations") or ()), *citations]
    if arguments := "".join(pieces.pop("partial_json", ())).strip():
        parsed = parse_object(arguments)
        if parsed is None and not is_cut:
            raise BadGeneration("the arguments of a tool call are not a JSON object")
        block["input"] = parsed or {}
    return block | {name: (block.get(name) or "") + "".join(texts) for name, texts in pieces.items()}


def model_list(names: Sequence[str]) -> Json:
    fixed = {"type": "model", "created_at": "1970-01-01T00:00:00Z", "lifecycle": "active"}
    return {
        "data": [{"id": name, "display_name": name, **fixed} for name in names],
        "has_more": False,
        "first_id": names[0] if names else None,
        "last_id": names[-1] if names else None,
    }
