"""A Converse upstream's events, read as neutral events. The reader gives each event its name as its `type`."""

import base64

from providers.wire.conversation import Media, Native
from providers.wire.decoder import Decoder
from providers.wire.errors import BadGeneration, UpstreamError
from providers.wire.events import Reason, Usage, count
from providers.wire.json import Json, object_at

METADATA_SECONDS = 5.0  # usage comes in an event of its own, after the terminal
_REASONS: dict[str, Reason] = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "guardrail_intervened": "content_filter",
    "content_filtered": "content_filter",
    "refusal": "content_filter",
}
_FAILURES = ("malformed_model_output", "malformed_tool_use")


class ConverseDecoder(Decoder):
    def __init__(self, issuer: str, model: str) -> None:
        super().__init__(issuer, model)
        self._native: set[int] = set()  # blocks whose deltas only Converse can express
        self._signatures: dict[int, list[str]] = {}
        self._images: dict[int, tuple[str, bytearray]] = {}  # the format, and the bytes so far

    def feed(self, payload: Json) -> None:
        kind = payload.get("type")
        if kind == "contentBlockDelta":
            self._delta(payload.get("contentBlockIndex", 0), payload["delta"])
        elif kind == "contentBlockStart":
            self._start_block(payload.get("contentBlockIndex", 0), payload.get("start") or {})
        elif kind == "contentBlockStop":
            self._stop_block(payload.get("contentBlockIndex", 0))
        elif kind == "messageStop":
            self._stop_message(payload)
        elif kind == "metadata":
            self._metadata(payload)
        elif kind == "error" or str(kind).endswith("Exception"):
            raise UpstreamError(payload)

    def _start_block(self, index: int, start: Json) -> None:
        call = start.get("toolUse")
        if call is not None and call.get("type", "tool_use") == "tool_use":
            self.open_call(index, call.get("toolUseId"), call.get("name", ""))
        elif "image" in start:
            self._images[index] = str(start["image"]["format"]), bytearray()
        elif start:  # such as a call to a tool that Bedrock runs, or its result
            self._native.add(index)
            self.whole(Native(str(call["type"] if call else next(iter(start)))[:40]))

    def _delta(self, index: int, delta: Json) -> None:
        if "text" in delta:
            self.text(delta["text"])
        elif index in self._native:
            self.size += len(str(delta))
        elif "toolUse" in delta:
            self.arguments(index, delta["toolUse"].get("input") or "")
        elif "reasoningContent" in delta:
            self._reasoning(index, delta["reasoningContent"])
        elif "image" in delta:
            self._image(index, delta["image"])
        elif delta:
            self.annotations.add("citations" if "citation" in delta else "unknown content")

    def _reasoning(self, index: int, given: Json) -> None:
        self.reasoning(given.get("text") or "")
        if signature := given.get("signature"):
            self._signatures.setdefault(index, []).append(signature)
            self.size += len(signature)
            self.has_content = True
        if data := given.get("redactedContent"):
            self.size += len(data)
            self.end_reasoning({"data": data})

    def _image(self, index: int, given: Json) -> None:
        if given.get("error"):
            raise BadGeneration("the model could not finish an image")
        if piece := given["source"].get("bytes"):
            self._images[index][1].extend(base64.b64decode(piece, validate=True))
            self.size += len(piece)
        else:
            self.annotations.add("an image in S3")

    def _stop_block(self, index: int) -> None:
        if signature := self._signatures.pop(index, None):
            self.end_reasoning({"signature": "".join(signature)})
        elif (image := self._images.pop(index, None)) and image[1]:
            self.whole(Media("image", f"image/{image[0]}", base64.b64encode(image[1]).decode()))
        elif self._open_key == index or index in self._held:
            self.end_call(index)
        else:
            self.end_text()

    def _stop_message(self, payload: Json) -> None:
        reason = payload["stopReason"]
        if reason in _FAILURES:
            raise BadGeneration(f"the model stopped with stop reason {reason!r}")
        for index in [*self._signatures, *self._images]:
            self._stop_block(index)
        self.reason, self.native_reason = _REASONS.get(reason, "other"), str(reason)
        matched = object_at(payload, "additionalModelResponseFields").get("stop_sequence")
        self.stop_sequence = matched if isinstance(matched, str) else None
        self.ending = self.complete = True
        self.normal_end = self.reason == "stop"
        if not self.usage.known:
            self.linger = METADATA_SECONDS

    def _metadata(self, payload: Json) -> None:
        self.reported_usage = usage = object_at(payload, "usage")
        names = ("inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens", "outputTokens")
        self.usage = Usage(*[count(usage.get(name)) for name in names])
        self.service_tier, self.linger = object_at(payload, "serviceTier").get("type"), 0.25
        routed_to = object_at(object_at(payload, "trace"), "promptRouter").get("invokedModelId")
        if isinstance(routed_to, str):  # a prompt router's choice, which is what is billed
            self.model = routed_to.rpartition("/")[2]
