"""What the SDK conversations share."""

import base64
import functools
import ssl
import threading
from dataclasses import dataclass, field

import httpx2

from tests.support.fake.answers import Usage

TIMEOUT = 60
_latest = threading.local()


@functools.cache
def ssl_context():
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # loads no certificates, which is what makes a client slow to build


@functools.cache
def http_client():
    return httpx2.Client(
        verify=ssl_context(),
        trust_env=False,
        timeout=TIMEOUT,
        limits=httpx2.Limits(max_connections=None, max_keepalive_connections=0),
        event_hooks={"response": [lambda response: setattr(_latest, "response", response)]},
    )


@dataclass(frozen=True)
class Tool:
    name: str
    parameters: dict = field(default_factory=lambda: {"type": "object", "properties": {}})
    description: str = "A tool."


@dataclass
class Result:
    text: str = ""
    reasoning: str = ""
    calls: list = field(default_factory=list)
    finish: str | None = None  # stop, tool_calls, length, filter, or the protocol's own word; None with no terminal
    usage: Usage | None = None
    model: str | None = None
    headers: dict = field(default_factory=dict)
    native: object = field(default=None, repr=False)  # the SDK's own object; for a Gemini stream, the list of chunks


class ClientError(Exception):
    """A failure that the SDK noticed. Within a stream the status is 200, and `partial` is the text before it."""

    def __init__(self, message, body=None):
        super().__init__(message)
        self.message = message
        self.body = body  # the protocol's error object; None if the connection or the framing broke
        self.code = (body or {}).get("code")
        self.status = None
        self.headers = {}
        self.partial = ""

    @property
    def category(self):
        return self.headers.get("x-turnout-error")

    @classmethod
    def from_body(cls, body):
        details = body.get("error", body) if isinstance(body, dict) else body
        return cls(details.get("message"), details) if isinstance(details, dict) else cls(str(details))


@dataclass
class Conversation:
    """`history` holds the SDK's own messages. A failed turn leaves it as it was."""

    sdk: object
    model: str
    system: str | None = None
    tools: tuple = ()
    schema: dict | None = None
    reasoning: bool = False
    max_tokens: int | None = None
    temperature: float | None = None
    headers: dict = field(default_factory=dict)
    extra: dict = field(default_factory=dict)  # laid over the top level of the request body
    history: list = field(default_factory=list)
    _last: Result | None = None

    def say(self, text, *, image=None, stream=False):
        """`image` is the bytes of a PNG."""
        return self._turn([self._user(text, image)], stream)

    def answer_tools(self, outputs, *, image=None, stream=False):
        """`outputs` is one string for every call, a list in call order, or a dict by tool name.

        An image goes in the first result; on Chat, which cannot carry it there, in a user message after the results.
        """
        calls = self._last.calls
        if isinstance(outputs, str):
            outputs = [outputs] * len(calls)
        elif isinstance(outputs, dict):
            outputs = [outputs[call.name] for call in calls]
        images = [image] + [None] * (len(calls) - 1)
        return self._turn(self._results(list(zip(calls, outputs, images, strict=True))), stream)

    def _turn(self, additions, stream):
        _latest.response, heard = None, []
        try:
            result, reply = self._ask([*self.history, *additions], stream, heard)
        except (ClientError, httpx2.TransportError, ValueError, *self.ERRORS) as cause:
            raise self._failure(cause, "".join(heard)) from cause
        assert not stream or result.text == "".join(heard), f"the deltas {heard} do not add up to {result.text!r}"
        result.headers = _latest.response.headers
        self.history += additions + reply
        self._last = result
        return result

    def _failure(self, cause, partial):
        body = getattr(cause, "body", None) or getattr(cause, "details", None)
        error = ClientError.from_body(body) if body else ClientError(str(cause))
        error.partial = partial
        if _latest.response is not None:
            error.status, error.headers = _latest.response.status_code, _latest.response.headers
        return error


def given(**options):
    return {name: value for name, value in options.items() if value is not None and value != []}


def base64_text(image):
    return base64.b64encode(image).decode()


def data_url(image):
    return f"data:image/png;base64,{base64_text(image)}"
