"""A whole Converse reply, as the events of its stream."""

from collections.abc import Iterator

from providers.wire.errors import Garbled, UpstreamError
from providers.wire.json import Json, to_text, without


def unfold(reply: Json) -> list[Json]:
    if "output" not in reply:
        if reply.get("message") or reply.get("Message") or reply.get("error"):
            raise UpstreamError(reply)
        raise Garbled("the reply is not one of Converse")
    # Usage comes first, so that a reply which fails is still billed.
    events = [without(reply, "output") | {"type": "metadata"}]
    for index, block in enumerate(reply["output"]["message"].get("content") or ()):
        for kind, fields in (*_events_of(block), ("contentBlockStop", {})):
            events.append({"type": kind, "contentBlockIndex": index, **fields})
    if reply.get("stopReason"):
        events.append(without(reply, "output") | {"type": "messageStop"})
    return events


def _events_of(block: Json) -> Iterator[tuple[str, Json]]:
    match block:
        case {"text": text}:
            yield _delta(text=text)
        case {"toolUse": call}:
            yield "contentBlockStart", {"start": {"toolUse": without(call, "input")}}
            given = call.get("input") or {}
            yield _delta(toolUse={"input": given if isinstance(given, str) else to_text(given)})
        case {"reasoningContent": reasoning}:
            yield _delta(reasoningContent=reasoning.get("reasoningText") or reasoning)
        case {"citationsContent": cited}:
            yield from (_delta(text=piece.get("text") or "") for piece in cited.get("content") or ())
            yield _delta(citation={})
        case {"image": image}:
            yield "contentBlockStart", {"start": block}
            yield _delta(image=image)
        case _:
            yield "contentBlockStart", {"start": block}


def _delta(**delta: object) -> tuple[str, Json]:
    return "contentBlockDelta", {"delta": delta}
