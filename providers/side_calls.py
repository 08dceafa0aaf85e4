"""The calls that are not generations: embeddings and token counts."""

from functools import partial

from providers.call import Call, destination_of, headers_for
from providers.upstream import Upstream
from providers.wire.conversation import SAMPLING
from providers.wire.errors import Garbled, Unsupported
from providers.wire.events import NO_USAGE, Usage, count
from providers.wire.gemini.embeddings import read_embedding_reply, write_embedding_request
from providers.wire.gemini.patch import model_path
from providers.wire.json import Json, dumps, object_at, without
from providers.wire.quirks import Quirks
from providers.wire.request import Request, with_field_quirks

COUNT_FIELDS = {"messages": "input_tokens", "responses": "input_tokens", "gemini": "totalTokens"}
_COUNT_PATHS = {"messages": "/count_tokens", "responses": "/input_tokens"}
_NOT_COUNTED = (
    *("stream", "max_tokens", "max_output_tokens", "store", "include"),
    *("stop_sequences", "prompt_cache_key", "metadata", *SAMPLING),
)


def embedding_obstacle(upstream: Upstream) -> Unsupported | None:
    if upstream.account.protocol.name == "messages":
        return Unsupported("the messages protocol has no embeddings")
    return None


def embedding(body: Json, upstream: Upstream, quirks: Quirks) -> Call:
    account, model = upstream.account, upstream.model
    destination = destination_of(upstream, quirks, stream=False)
    if account.protocol.name == "gemini":
        url, sent = account.url(f"{model_path(model)}:batchEmbedContents"), write_embedding_request(body, model)
        return Call(upstream, quirks, url, account.headers, dumps(sent), convert=partial(_from_gemini, body, model))
    url, sent = account.url("/embeddings"), with_field_quirks(body | {"model": model}, destination)
    given = body["input"]
    expected = 1 if isinstance(given, str) or isinstance(given[0], int) else len(given)  # token ids are one input
    convert = partial(_checked_embeddings, expected)
    return Call(upstream, quirks, url, account.headers, dumps(sent), adjusted=destination.adjusted, convert=convert)


def token_count(request: Request, upstream: Upstream, quirks: Quirks) -> Call | None:
    """None if the upstream's protocol cannot count."""
    account, protocol = upstream.account, upstream.account.protocol
    if protocol.name not in COUNT_FIELDS:
        return None
    body, _ = request.render(protocol, destination_of(upstream, quirks, stream=False))
    if protocol.name == "gemini":
        path = f"{model_path(upstream.model)}:countTokens"
        if body.keys() != {"contents"}:
            body = {"generateContentRequest": body | {"model": f"models/{upstream.model.removeprefix('models/')}"}}
    else:
        path, body = protocol.path(upstream.model, False) + _COUNT_PATHS[protocol.name], without(body, *_NOT_COUNTED)
    convert = partial(_count_for, request.protocol.name, protocol.name)
    return Call(upstream, quirks, account.url(path), headers_for(request, account), dumps(body), convert=convert)


def _from_gemini(body: Json, model: str, reply: Json) -> tuple[Json | None, Usage]:
    converted = read_embedding_reply(reply, body, model)
    return converted, _embedding_usage(converted)


def _checked_embeddings(expected: int, reply: Json) -> tuple[Json | None, Usage]:
    if len(reply["data"]) != expected or not all(item["embedding"] for item in reply["data"]):
        raise Garbled("the reply does not hold one embedding for each input")
    return None, _embedding_usage(reply)


def _embedding_usage(reply: Json) -> Usage:
    tokens = count(object_at(reply, "usage").get("prompt_tokens"))
    return Usage(tokens, output=0) if tokens else NO_USAGE


def _count_for(client: str, upstream: str, reply: Json) -> tuple[Json | None, Usage]:
    tokens = count(reply[COUNT_FIELDS[upstream]])
    if tokens is None:
        raise Garbled("the reply holds no count")
    return None if client == upstream else {COUNT_FIELDS[client]: tokens}, NO_USAGE
