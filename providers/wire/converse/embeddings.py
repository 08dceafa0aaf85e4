"""OpenAI's embeddings call, made of Bedrock's InvokeModel. Titan and Cohere each have a body of their own."""

from providers.wire import bedrock
from providers.wire.embeddings import as_reply, embedding_usage, note_dropped, texts_of
from providers.wire.errors import Unsupported
from providers.wire.events import Usage, count
from providers.wire.json import Json, present
from providers.wire.protocol import Destination, SideCall


def embeddings(body: Json, destination: Destination) -> SideCall:
    family, texts, dimensions = destination.quirks.model_family, texts_of(body), body.get("dimensions")
    if family == "titan":
        note_dropped(body, destination, "normalize")
        if len(texts) > 1:
            raise Unsupported("Titan embeds one text in each call, so `max_embedding_inputs` must be 1.")
        sent = present(inputText=texts[0], dimensions=dimensions, normalize=body.get("normalize"))
    elif family == "cohere":
        note_dropped(body, destination, "input_type", "truncate")
        sent = present(
            texts=texts,
            input_type=body.get("input_type") or "search_document",
            truncate=body.get("truncate") or "NONE",  # or it would cut a long text without a word
            embedding_types=["float"],
            output_dimension=dimensions,
        )
    else:
        raise Unsupported("Of Bedrock's models only Titan and Cohere embed. For an ARN, set the model's `base_model`.")

    def convert(reply: Json) -> tuple[Json, Usage]:
        vectors = [reply["embedding"]] if family == "titan" else reply["embeddings"]
        vectors = vectors["float"] if isinstance(vectors, dict) else vectors
        converted = as_reply(vectors, body, destination.model, count(reply.get("inputTextTokenCount")))
        return converted, embedding_usage(converted)

    return SideCall(bedrock.model_path(destination.model, "invoke"), sent, convert)
