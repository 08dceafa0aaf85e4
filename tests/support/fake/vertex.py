"""What Vertex AI refuses beyond the rules of Gemini and Messages, and its embeddings and model list."""

import re
from copy import copy

from tests.support.fake.exchange import names, require

PATH = re.compile(r"/v1/projects/[\w-]+/locations/[\w-]+/publishers/(?P<publisher>\w+)/models/[^/:]+:\w+")
BETAS = names(
    """interleaved-thinking-2025-05-14 context-1m-2025-08-07 context-management-2025-06-27 web-search-2025-03-05
    tool-search-tool-2025-10-19 fine-grained-tool-streaming-2025-05-14 dangerous-tool-use-2026-09-03
    thinking-binding-controls-2026-08-01 thinking-display-updates-2026-08-18 per-turn-control-2026-07-01
    inline-tools-2026-09-15"""
)


def as_first_party(request):
    """Checks what is particular to Vertex, and gives the request as the model's maker would have got it."""
    match, plain, body = PATH.fullmatch(request.raw_path), copy(request), request.json
    publisher = "anthropic" if request.protocol == "messages" else "google"
    require(match and match["publisher"] == publisher, "Publisher Model was not found.", status=404)
    if request.protocol == "messages":
        require(body.get("anthropic_version") == "vertex-2023-10-16", "anthropic_version: Field required")
        require(("model" in body) == (request.endpoint == "count_tokens"), "model: Extra inputs are not permitted")
        require(request.stream == request.path.endswith(":streamRawPredict"), "stream does not match the method")
        unknown = set(filter(None, request.headers.get("anthropic-beta", "").split(","))) - BETAS
        require(not unknown, f"Unexpected value(s) {unknown} for the `anthropic-beta` header.")
        plain.json = {name: value for name, value in body.items() if name != "anthropic_version"}
        plain.json["model"], plain.headers = request.model, {"anthropic-version": ""}
        return plain
    for name in ("generateContentRequest", "store", "model"):
        require(name not in body, f'Invalid JSON payload received. Unknown name "{name}": Cannot find field.')
    require(all(content.get("role") for content in body["contents"]), "Please use a valid role: user, model.")
    if request.endpoint == "count_tokens":
        require(body.keys() <= names("contents systemInstruction tools generationConfig"), "Unknown name.")
        plain.json = {"generateContentRequest": body}
    return plain


def embeddings(request):
    """Each vector starts with the length of its text."""
    if request.path.endswith(":embedContent"):
        values = [float(len(request.json["content"]["parts"][0]["text"])), 0.5]
        return {"embedding": {"values": values}, "usageMetadata": {"promptTokenCount": 3}}
    vectors = [[float(len(each["content"])), 0.5] for each in request.json["instances"]]
    return {"predictions": [{"embeddings": {"values": each, "statistics": {"token_count": 3.0}}} for each in vectors]}


def models(request, listed):
    publisher = request.path.split("/")[3]
    own = [name for name in listed if name.startswith("claude") == (publisher == "anthropic")]
    return {"publisherModels": [{"name": f"publishers/{publisher}/models/{name}"} for name in own]} if own else {}
