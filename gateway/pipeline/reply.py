"""What an inference view returns: a status, headers and a body."""

import math
import random
import string
from dataclasses import dataclass
from urllib.parse import quote

from providers.attempt import Attempt
from providers.wire.errors import Category, Problem
from providers.wire.json import dumps
from providers.wire.protocol import ClientProtocol

Headers = list[tuple[bytes, bytes]]
JSON = (b"content-type", b"application/json")
MAX_HEADER_BYTES = 2000


@dataclass
class Reply:
    """An HTTP response. If the view has begun a stream, only `body` is sent, as its end."""

    status: int
    headers: Headers
    body: bytes

    @classmethod
    def json(cls, value: object, status: int = 200) -> "Reply":
        return cls(status, [JSON], dumps(value))

    @classmethod
    def whole(cls, attempt: Attempt, attempts: int) -> "Reply":
        reader = attempt.reader
        headers = [(b"content-type", reader.media_type.encode()), *attempt_headers(attempt, attempts)]
        return cls(200, headers, reader.body or b"")

    @classmethod
    def error(cls, problem: Problem, protocol: ClientProtocol) -> "Reply":
        category = problem.category
        reply = cls.json(protocol.error_body(problem), category.status)
        reply.headers.append(header("x-turnout-error", category))
        if category is Category.EMPTY:
            reply.headers.append((b"x-should-retry", b"false"))
        elif problem.retry_after is not None or category.status == 429 or category is Category.GATEWAY_UNAVAILABLE:
            reply.headers.append(header("retry-after", str(max(math.ceil(problem.retry_after or 0), 1))))
        return reply


def attempt_headers(attempt: Attempt, attempts: int) -> Headers:
    call = attempt.call
    headers = [header("x-turnout-target", call.upstream.name), (b"x-turnout-attempts", b"%d" % attempts)]
    if call.adjusted:
        headers.append(header("x-turnout-adjusted", "; ".join(call.adjusted)))
    return headers


def header(name: str, value: str) -> tuple[bytes, bytes]:
    """A header that is safe to send, even if its value holds a client's own words, such as a field's name."""
    if not (value.isascii() and value.isprintable()):
        value = quote(value, safe=f"{string.punctuation} ")
    return name.encode(), value[:MAX_HEADER_BYTES].strip().encode()


def new_request_id() -> str:
    return f"req_{random.randbytes(12).hex()}"  # it is no secret, and `secrets` would make a system call
