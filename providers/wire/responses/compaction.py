"""The call that has a provider shorten a conversation."""

from providers.wire.errors import Garbled
from providers.wire.events import Usage
from providers.wire.json import Json, without
from providers.wire.protocol import SideCall
from providers.wire.responses.stream_in import read_usage


def compaction_call(body: Json) -> SideCall:
    # A connection's quirks may set these two for generations, and this endpoint takes neither.
    return SideCall("/responses/compact", without(body, "store", "stream"), _check)


def _check(reply: Json) -> tuple[None, Usage]:
    if not isinstance(reply["output"], list) or not reply["output"]:
        raise Garbled("the reply holds no compacted conversation")
    return None, read_usage(reply.get("usage"))
