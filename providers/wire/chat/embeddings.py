"""OpenAI's embeddings call, forwarded."""

from providers.wire.errors import Garbled
from providers.wire.events import NO_USAGE, Usage, count
from providers.wire.json import Json, object_at
from providers.wire.protocol import Destination, SideCall
from providers.wire.request import with_field_quirks


def embeddings(body: Json, destination: Destination) -> SideCall:
    given = body["input"]
    expected = 1 if isinstance(given, str) or isinstance(given[0], int) else len(given)  # token ids are one input

    def check(reply: Json) -> tuple[None, Usage]:
        if len(reply["data"]) != expected or not all(item["embedding"] for item in reply["data"]):
            raise Garbled("the reply does not hold one embedding for each input")
        return None, embedding_usage(reply)

    return SideCall("/embeddings", with_field_quirks(body | {"model": destination.model}, destination), check)


def embedding_usage(reply: Json) -> Usage:
    tokens = count(object_at(reply, "usage").get("prompt_tokens"))
    return Usage(tokens, output=0) if tokens else NO_USAGE
