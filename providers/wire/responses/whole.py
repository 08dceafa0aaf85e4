"""Between a whole response and its events."""

from collections.abc import Sequence

from providers.wire.conversation import Conversation, Native, Part
from providers.wire.errors import Garbled, UpstreamError
from providers.wire.events import NO_USAGE, Finish, PartEnd, PartStart, Start
from providers.wire.json import Json
from providers.wire.responses.event_builder import GROWING, EventBuilder
from providers.wire.responses.stream_in import PENDING
from providers.wire.responses.stream_out import ResponsesEncoder

_TERMINALS = {"completed": "completed", None: "completed", "failed": "failed", "cancelled": "failed"}


def unfold(body: Json) -> Sequence[Json]:
    status, output, builder = body.get("status"), body.get("output"), EventBuilder()
    if body.get("error"):
        raise UpstreamError({"error": body["error"]} if "output" in body else body)
    if status in PENDING:
        return [builder.event(f"response.{status}", response=body)]
    if not isinstance(output, list) and body.get("object") != "response":
        raise UpstreamError(body) if body.keys() & {"message", "detail"} else Garbled("the reply has no output")
    if output is None and status is None:
        raise Garbled("the reply has neither output nor status")
    opening: Json = body | {"status": "in_progress", "output": [], "incomplete_details": None, "usage": None}
    events = builder.open_response(opening)
    for item in output or ():
        events += _item_events(item, builder)
    return [*events, builder.event(f"response.{_TERMINALS.get(status, 'incomplete')}", response=body)]


def _item_events(item: Json, builder: EventBuilder) -> list[Json]:
    kind = item["type"]
    opening = item | {"status": "in_progress"} if item.get("status") else item
    if kind in GROWING and isinstance(item.get(field := GROWING[kind].field), str):
        return [builder.open_item(opening | {field: ""}), *builder.whole_part(item), builder.close_item(item)]
    lists = [name for name in ("summary", "content") if kind in ("message", "reasoning") and _can_grow(item.get(name))]
    events = [builder.open_item(opening | {name: [] for name in lists})]
    for name in lists:
        for position, part in enumerate(item[name]):
            events += builder.whole_part(part, position)
    return [*events, builder.close_item(item)]


def _can_grow(parts: object) -> bool:
    return isinstance(parts, list) and all(part.get("type") in GROWING for part in parts)


def fold(events: Sequence[Json]) -> Json:
    response: Json = next(event["response"] for event in reversed(events) if isinstance(event.get("response"), dict))
    return response


def output_of(parts: Sequence[Part]) -> list[Json]:
    """The items of a reply whose upstream streamed only deltas."""
    middle = [event(part) for part in parts if type(part) is not Native for event in (PartStart, PartEnd)]
    events = ResponsesEncoder(Conversation(())).encode([Start("", ""), *middle, Finish("stop", NO_USAGE)])
    return list(events[-1]["response"]["output"])
