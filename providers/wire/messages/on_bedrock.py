"""Messages as Amazon Bedrock serves it, through InvokeModel."""

import base64
import binascii

from providers.wire import bedrock
from providers.wire.errors import Garbled
from providers.wire.event_stream import EventStreamFramer
from providers.wire.json import Json, dumps, loads, object_at, without
from providers.wire.messages import MESSAGES
from providers.wire.messages.betas import take_betas
from providers.wire.protocol import Destination, TokenCount, variant

# Bedrock refuses the whole request for a beta that it does not know.
_BETAS = frozenset(
    """compact-2026-01-12 computer-use-2024-10-22 computer-use-2025-01-24 computer-use-2025-11-24 context-1m-2025-08-07
    context-management-2025-06-27 dangerous-tool-use-2026-09-03 effort-2025-11-24 fine-grained-tool-streaming-2025-05-14
    interleaved-thinking-2025-05-14 mid-conversation-output-config-2026-07-01 mid-conversation-tool-changes-2026-07-01
    output-128k-2025-02-19 thinking-binding-controls-2026-08-01 thinking-display-updates-2026-08-18
    token-efficient-tools-2025-02-19 tool-examples-2025-10-29 tool-search-tool-2025-10-19""".split()  # noqa: SIM905
)


class ChunkFramer(EventStreamFramer):
    """Unwraps Messages events from Bedrock's stream, where each `chunk` event holds one in base64."""

    def event(self, name: bytes, payload: bytes) -> tuple[bytes, bytes]:
        if name != b"chunk":
            return b"ping", b""
        try:
            data = binascii.a2b_base64(loads(payload)["bytes"], strict_mode=True)
        except (ValueError, LookupError, TypeError, RecursionError):
            raise Garbled("an event holds no readable chunk") from None
        return b"", data.replace(b"\n", b" ").replace(b"\r", b" ")  # on one line, it can be relayed as it is


def _patch(body: Json, destination: Destination) -> Json:
    patched = without(body, "model", "stream") | {"anthropic_version": "bedrock-2023-05-31"}
    return patched | {"anthropic_beta": betas} if (betas := take_betas(destination, _BETAS)) else patched


def _count_request(body: Json, model: str) -> tuple[str, Json]:
    budget = object_at(body, "thinking").get("budget_tokens")
    whole = body | {"max_tokens": budget + 1 if type(budget) is int else 1}  # it must be a request that could be run
    return bedrock.count_request(model, invokeModel={"body": base64.b64encode(dumps(whole)).decode()})


BEDROCK_MESSAGES = variant(
    MESSAGES,
    _patch,
    path=lambda model, stream: bedrock.model_path(model, "invoke-with-response-stream" if stream else "invoke"),
    default_version="",
    headers={},
    forwarded_headers=("anthropic-beta",),
    framer=ChunkFramer,
    has_cloud_identity=True,
    carries=lambda media: media.url is None and MESSAGES.carries(media),
    models_path=bedrock.FOUNDATION_MODELS,
    further_models_paths=bedrock.INFERENCE_PROFILES,
    models_root=bedrock.control_plane,
    read_models=bedrock.read_models,
    token_count=TokenCount(_count_request, "inputTokens"),
)
