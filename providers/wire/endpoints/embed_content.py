"""Gemini's `:embedContent` and `:batchEmbedContents`: forwarded to a Gemini upstream, and translated for any other."""

from typing import Annotated, Any

from msgspec import Meta

from providers.wire.embeddings import embedding_usage, encoded, in_batches
from providers.wire.endpoints.endpoint import Translation
from providers.wire.errors import Unsupported
from providers.wire.events import Usage
from providers.wire.gemini.embeddings import embeddings, read_embedding_reply
from providers.wire.gemini.patch import model_path
from providers.wire.json import Json, Shape, object_at, present, view, without
from providers.wire.protocol import Destination, Protocol, SideCall

_CONFIGS = ("embedContentConfig", "embed_content_config")
_DIMENSIONS = ("outputDimensionality", "output_dimensionality")
_MAX_NAMED = 10


class _Content(Shape):
    parts: Annotated[list[dict[str, Any]], Meta(min_length=1)] | dict[str, Any]


class OneRequest(Shape):
    content: _Content


class BatchRequest(Shape):
    requests: Annotated[list[OneRequest], Meta(min_length=1)]


def translate_one(protocol: Protocol, body: Json, destination: Destination) -> Translation:
    calls, rewrite = translate_batch(protocol, {"requests": [body]}, destination)

    def as_one(reply: Json) -> Json:
        reply = rewrite(reply) if rewrite else reply
        return {"embedding": reply["embeddings"][0]} | without(reply, "embeddings")

    return Translation(calls, as_one)


def translate_batch(protocol: Protocol, body: Json, destination: Destination) -> Translation:
    if protocol.embeddings is embeddings:
        return Translation([_forwarded(body, destination)])
    return Translation(in_batches(protocol, _in_openai_form(body["requests"], destination), destination), _from_openai)


def _forwarded(body: Json, destination: Destination) -> SideCall:
    model, expected = f"models/{destination.model.removeprefix('models/')}", len(body["requests"])

    def convert(reply: Json) -> tuple[None, Usage]:
        return None, embedding_usage(read_embedding_reply(reply, {"input": [""] * expected}, model))

    requests = [each | {"model": model} for each in body["requests"]]
    path = f"{model_path(destination.model)}:batchEmbedContents"
    return SideCall(path, without(body, "model") | {"requests": requests}, convert)


def _in_openai_form(requests: list[Json], destination: Destination) -> Json:
    texts, sizes, dropped = [], set(), dict[str, None]()
    for request in requests:
        parts = request["content"]["parts"]
        written = [part.get("text") for part in (parts if isinstance(parts, list) else [parts])]
        if not all(isinstance(text, str) for text in written):
            raise Unsupported("`content` holds a part that is not text, which only a Gemini target can embed.")
        texts.append("\n".join(written))
        settings = without(request, "model", "content", *_CONFIGS)
        for name in _CONFIGS:
            settings |= object_at(request, name)
        size = next((settings[name] for name in _DIMENSIONS if settings.get(name) is not None), None)
        sizes.add(None if size is None else view(size, int, "outputDimensionality"))
        dropped |= {name: None for name, value in without(settings, *_DIMENSIONS).items() if value is not None}
    if len(sizes) > 1:
        raise Unsupported("The requests differ in `outputDimensionality`, which only a Gemini target allows.")
    for name in list(dropped)[:_MAX_NAMED]:
        destination.note(f"dropped {name}")
    return present(input=texts, dimensions=sizes.pop())


def _from_openai(reply: Json) -> Json:
    items = sorted(reply["data"], key=lambda item: item.get("index") or 0)
    tokens = object_at(reply, "usage").get("prompt_tokens")
    return present(
        embeddings=[{"values": encoded(item["embedding"], as_base64=False)} for item in items],
        usageMetadata={"promptTokenCount": tokens} if tokens else None,
    )
