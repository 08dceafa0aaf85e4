"""Remembers which key created each stored response, and which connection has it, for `previous_response_id`."""

import msgspec

from gateway.runtime.ttl_store import TTLStore, digest
from providers.attempt import Attempt
from providers.upstream import Upstream
from providers.wire.errors import Category, InvalidRequest, Problem
from providers.wire.json import dumps
from providers.wire.protocol import StreamWriter
from providers.wire.protocols import RESPONSES
from providers.wire.request import Request


class _Issued(msgspec.Struct, array_like=True):
    key: str
    connection: str
    upstream_id: str
    tokens: int


class ResponseOwnership:
    def __init__(self, responses: TTLStore, key: str) -> None:
        self.stored_tokens = 0  # of the history that the upstream has stored, and will bill again
        self._responses, self._key = responses, key
        self._connection: str | None = None
        self._is_stored = False

    async def load(self, request: Request) -> None:
        """Checks that the key owns the previous response, and gives the request the upstream's own id for it."""
        self._is_stored = request.body.get("store") is not False
        if not (previous := request.outline.previous_response):
            return
        [known] = await self._responses.read([digest(previous).hex()])
        if known is None:
            return
        issued = msgspec.json.decode(known, type=_Issued)
        if issued.key != self._key:
            raise InvalidRequest("`previous_response_id` names a response that this key did not create.")
        self._connection, self.stored_tokens = issued.connection, issued.tokens
        request.body["previous_response_id"] = issued.upstream_id

    def obstacle(self, upstream: Upstream) -> Problem | None:
        if self._connection not in (None, upstream.account.name):
            return Problem(Category.UNSUPPORTED_CONTENT, f"`previous_response_id` is held by {self._connection}")
        return None

    async def save(self, attempt: Attempt, writer: StreamWriter | None) -> None:
        account, decoder = attempt.call.upstream.account, attempt.decoder
        if self._is_stored and decoder.id and account.protocol is RESPONSES:
            issued = _Issued(self._key, account.name, decoder.id, decoder.usage.all_input + decoder.usage.all_output)
            public_id = writer.public_id(decoder.id) if writer else decoder.id
            await self._responses.write(digest(public_id).hex(), dumps(issued), self._key)
