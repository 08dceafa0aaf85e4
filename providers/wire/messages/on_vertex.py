"""Messages as Vertex AI serves it, through rawPredict."""

from providers.wire import vertex
from providers.wire.json import Json, without
from providers.wire.messages import MESSAGES
from providers.wire.messages.betas import take_betas
from providers.wire.protocol import Destination, TokenCount, variant

# Vertex refuses the whole request for a beta that it does not know.
_BETAS = frozenset(
    """compact-2026-01-12 computer-use-2025-01-24 computer-use-2025-11-24 context-1m-2025-08-07
    context-management-2025-06-27 dangerous-tool-use-2026-09-03 fine-grained-tool-streaming-2025-05-14
    inline-tools-2026-09-15 interleaved-thinking-2025-05-14 per-turn-control-2026-07-01
    thinking-binding-controls-2026-08-01 thinking-display-updates-2026-08-18 tool-search-tool-2025-10-19
    web-search-2025-03-05""".split()  # noqa: SIM905
)


def _path(model: str, stream: bool) -> str:
    return vertex.model_path("anthropic", model) + (":streamRawPredict" if stream else ":rawPredict")


def _patch(body: Json, destination: Destination) -> Json:
    if betas := take_betas(destination, _BETAS):
        destination.headers = {**destination.headers, "anthropic-beta": ",".join(betas)}
    return without(body, "model") | {"anthropic_version": "vertex-2023-10-16"}


def _count_request(body: Json, model: str) -> tuple[str, Json]:
    assert MESSAGES.token_count
    _, counted = MESSAGES.token_count.request(body, model)
    return _path("count-tokens", False), counted | {"model": vertex.model_id(model)}


VERTEX_MESSAGES = variant(
    MESSAGES,
    _patch,
    path=_path,
    headers={},
    has_cloud_identity=True,
    carries=lambda media: media.url is None and MESSAGES.carries(media),
    token_count=TokenCount(_count_request, "input_tokens"),
    **vertex.MODEL_LIST,
)
