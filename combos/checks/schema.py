"""Decides whether a reply is the JSON that the client asked for."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from cachetools import LRUCache

from combos.checks.schema_cost import fan_out
from combos.checks.schema_validator import BadSchema, Violation, compiled, first_violation
from combos.checks.schema_workers import Workers
from providers.attempt import Attempt
from providers.failures.failure import Blame, Failure
from providers.failures.quotes import Sent
from providers.wire.chat.stream_out import write_usage
from providers.wire.conversation import Media, Native, OutputFormat, Part, Refusal, Text, ToolCall
from providers.wire.errors import Category, Problem
from providers.wire.json import Json, dumps, loads

# Within these a check takes about a millisecond, and a contrived one a tenth of a second. A worker does the rest.
INLINE_SCHEMA_BYTES = 32 * 1024
INLINE_WORK = 4_000_000  # fan-out times the reply's length
_UNUSABLE = "The response schema cannot be used"


class Schemas:
    """Knows which schemas compile, and where each may be run."""

    def __init__(self) -> None:
        self.workers = Workers()
        self._fan_outs: LRUCache[bytes, float] = LRUCache(4096)
        self._compiling: LRUCache[bytes, bool] = LRUCache(4096)

    async def check_for(self, output: OutputFormat, key: str) -> "SchemaCheck":
        """The check for a request's output format. Raises a Problem if its schema does not compile."""
        if output.schema is None:
            return SchemaCheck(None, None, self, key)
        source = dumps(output.schema)
        if (digest := _digest(source)) not in self._compiling:
            try:
                compiled(source) if self._is_inline(source, "") else await self.workers.check(source, None, key)
            except BadSchema as error:
                raise Problem(Category.INVALID_REQUEST, f"{_UNUSABLE}: {error}", stored=_UNUSABLE) from None
            self._compiling[digest] = True
        return SchemaCheck(output.schema, source, self, key)

    async def violation_of(
        self, source: bytes | None, text: str, key: str, *, may_use_worker: bool = True
    ) -> Violation | None:
        """The first way in which a text breaks a schema. A check that needs a worker, and may not use one, passes."""
        if source is None or self._is_inline(source, text):
            return first_violation(source, text)
        return await self.workers.check(source, text, key) if may_use_worker else None

    def _is_inline(self, source: bytes, text: str) -> bool:
        if len(source) > INLINE_SCHEMA_BYTES:
            return False
        if (cost := self._fan_outs.get(digest := _digest(source))) is None:
            cost = self._fan_outs[digest] = fan_out(loads(source))
        return cost * max(len(text), len(source)) <= INLINE_WORK


def _digest(source: bytes) -> bytes:
    return hashlib.blake2b(source, digest_size=16).digest()


@dataclass
class SchemaCheck:
    """Fails a reply that is not JSON, or that breaks the client's schema."""

    schema: Json | None
    source: bytes | None
    schemas: Schemas
    key: str
    may_reask: bool = False

    @property
    def needs_whole_reply(self) -> bool:
        return self.may_reask

    async def judge(self, attempt: Attempt) -> Failure | None:
        finish, decoder = attempt.finish, attempt.decoder
        assert finish
        if finish.reason == "content_filter" or (finish.reason == "length" and not self.may_reask):
            return None
        first = _answer(decoder.parts) if decoder.has_content else None
        others = ("".join(pieces) for pieces in decoder.other_choices.values())
        if first is not None and not first.strip() and finish.reason != "stop":
            first = None
        for text in (first, *filter(None, others)):
            try:
                violation = None if text is None else await self.schemas.violation_of(self.source, text, self.key)
            except BadSchema as error:
                return Failure(Blame.OURS, Category.INVALID_REQUEST, f"{_UNUSABLE}: {error}", stored=_UNUSABLE)
            if violation:
                details = {
                    "output_content": text,
                    "error_message": violation.message,
                    "response_schema": self.schema,
                    "finish_reason": finish.reason,
                    "usage": write_usage(finish.usage) if finish.usage.known else None,
                }
                message = f"The reply {violation.summary}."
                # The path is made of the reply's own keys.
                stored = Sent().removed_from(message.partition(' at "')[0])
                return Failure(Blame.OUTPUT, Category.STRUCTURED_OUTPUT, message, details=details, stored=stored)
        return None


def _answer(parts: Sequence[Part]) -> str | None:
    """The text that must be JSON, or None for a turn that is a tool call, a refusal or only media."""
    pieces: list[str] | None = []
    for part in parts:
        if isinstance(part, ToolCall | Refusal):
            return None
        if type(part) is Native:  # what a model says before it runs a provider's tool is not its answer
            pieces = None
        elif type(part) is Media:
            pieces = pieces or None
        elif type(part) is Text and not part.commentary:
            pieces = [*(pieces or ()), part.text]
    return None if pieces is None else "".join(pieces)
