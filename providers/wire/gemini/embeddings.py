"""OpenAI's embeddings call, made of a Gemini upstream's `:batchEmbedContents`."""

from typing import Literal

import msgspec

from providers.wire.embeddings import embedding_usage, encoded
from providers.wire.errors import Garbled, InvalidRequest, Unsupported
from providers.wire.events import Usage
from providers.wire.gemini.patch import model_path
from providers.wire.gemini.spelling import listed
from providers.wire.gemini.stream_in import read_usage
from providers.wire.json import Json, Shape, present, view, without
from providers.wire.protocol import Destination, SideCall

_MAX_NAMED = 10


class _Request(Shape):
    input: str | list[str | int | list[int]]
    dimensions: int | None = None
    encoding_format: Literal["float", "base64"] | None = None


class _Embedding(Shape):
    values: list[float]


def embeddings(body: Json, destination: Destination) -> SideCall:
    model = destination.model
    for name in list(present(**without(body, "model", *_Request.__struct_fields__)))[:_MAX_NAMED]:
        destination.note(f"dropped {name}")

    def convert(reply: Json) -> tuple[Json, Usage]:
        converted = read_embedding_reply(reply, body, model)
        return converted, embedding_usage(converted)

    return SideCall(f"{model_path(model)}:batchEmbedContents", write_embedding_request(body, model), convert)


def write_embedding_request(body: Json, model: str) -> Json:
    request = view(body, _Request)
    texts = [request.input] if isinstance(request.input, str) else request.input
    if not texts:
        raise InvalidRequest("`input` must hold at least one text.")
    if not all(isinstance(text, str) for text in texts):
        raise Unsupported("`input` holds token ids, and a Gemini target takes only text.")
    shared = present(model=f"models/{model.removeprefix('models/')}", outputDimensionality=request.dimensions)
    return {"requests": [shared | {"content": {"parts": [{"text": text}]}} for text in texts]}


def read_embedding_reply(reply: Json, body: Json, model: str) -> Json:
    """Gemini's reply in OpenAI's form, for the client's request `body`. Unreported usage is left out."""
    try:
        vectors = [embedding.values for embedding in msgspec.convert(reply.get("embeddings"), list[_Embedding])]
    except msgspec.ValidationError:
        raise Garbled("the reply holds no readable embeddings") from None
    if len(vectors) != len(listed(body["input"])) or not all(vectors):
        raise Garbled("the reply does not hold one embedding for each input")
    written = [encoded(vector, as_base64=body.get("encoding_format") == "base64") for vector in vectors]
    data = [{"object": "embedding", "index": index, "embedding": vector} for index, vector in enumerate(written)]
    usage = read_usage(reply.get("usageMetadata"))
    tokens = {"prompt_tokens": usage.all_input, "total_tokens": usage.all_input} if usage.known else None
    return present(object="list", data=data, model=model, usage=tokens)
