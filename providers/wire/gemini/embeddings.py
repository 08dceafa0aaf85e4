"""OpenAI's embeddings call, made of a Gemini upstream's `:batchEmbedContents`."""

from providers.wire.embeddings import as_reply, embedding_usage, note_dropped, texts_of
from providers.wire.events import Usage
from providers.wire.gemini.patch import model_path
from providers.wire.gemini.stream_in import read_usage
from providers.wire.json import Json, present
from providers.wire.protocol import Destination, SideCall


def embeddings(body: Json, destination: Destination) -> SideCall:
    model = destination.model
    note_dropped(body, destination)

    def convert(reply: Json) -> tuple[Json, Usage]:
        converted = read_embedding_reply(reply, body, model)
        return converted, embedding_usage(converted)

    return SideCall(f"{model_path(model)}:batchEmbedContents", write_embedding_request(body, model), convert)


def write_embedding_request(body: Json, model: str) -> Json:
    shared = present(model=f"models/{model.removeprefix('models/')}", outputDimensionality=body.get("dimensions"))
    return {"requests": [shared | {"content": {"parts": [{"text": text}]}} for text in texts_of(body)]}


def read_embedding_reply(reply: Json, body: Json, model: str) -> Json:
    vectors, usage = (
        [each.get("values") for each in reply.get("embeddings") or ()],
        read_usage(reply.get("usageMetadata")),
    )
    return as_reply(vectors, body, model, usage.all_input if usage.known else None)
