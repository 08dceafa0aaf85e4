"""What a fake upstream can be told to do, in no particular protocol."""

import json
import math
import re
import threading
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field

FOREVER = math.inf
Wait = float | threading.Event  # seconds, or a gate that the test opens with .set()


@dataclass(frozen=True)
class Usage:
    """Disjoint buckets. A protocol that lacks one folds it into its neighbour, so compare totals across protocols."""

    input: int = 11
    output: int = 7
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int = 0

    @property
    def total_input(self):
        return self.input + self.cache_read + self.cache_write

    @property
    def total_output(self):
        return self.output + self.reasoning


@dataclass(frozen=True)
class Call:
    """A tool call. Without an id the upstream mints one. Ids are left out of comparisons."""

    name: str
    arguments: dict | str = field(default_factory=dict)  # a string goes out as it is, valid JSON or not
    id: str | None = field(default=None, compare=False)

    @property
    def json(self):
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments, ensure_ascii=False)

    @property
    def parsed(self):
        return json.loads(self.json)

    @property
    def pieces(self):
        middle = len(self.json) // 2
        return [self.json[:middle], self.json[middle:]]


@dataclass(frozen=True)
class Answer:
    _: KW_ONLY
    wait: Wait = 0  # before anything is sent
    headers: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Error(Answer):
    """An HTTP error in the shape of the request's protocol. `extra` is laid over the error object."""

    status: int = 500
    message: str = "Something broke on our side."
    code: str | None = None  # OpenAI's `code`, Anthropic's `type`, Gemini's `status`
    extra: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Raw(Answer):
    """Exactly this body: a dict as JSON, bytes or text as they are, a list of those as one write each."""

    body: dict | bytes | str | list = b""
    status: int = 200
    content_type: str | None = None  # by default, an event stream for a list and JSON otherwise
    cut: bool = False  # a list's connection closes with no end to the body


@dataclass(frozen=True)
class Reset(Answer):
    """Reset the connection before any header."""


@dataclass(frozen=True)
class Silence(Answer):
    """Take the request and never answer."""


@dataclass(frozen=True)
class Fault:
    """Strikes `wait` later than content piece number `after`. A whole reply is struck in the middle of its body.

    A piece is a word of reasoning or text, a tool call's opening, or half of its arguments. `after=0` follows the
    preamble.
    """

    after: int = 0
    _: KW_ONLY
    wait: Wait = 0


@dataclass(frozen=True)
class Cut(Fault):
    """Drop the connection in mid-body."""

    _: KW_ONLY
    wait: Wait = 0.05  # HTTP clients discard what they have buffered once they see the cut


@dataclass(frozen=True)
class EndEarly(Fault):
    """End the HTTP body properly, without the protocol's terminal."""


@dataclass(frozen=True)
class Stall(Fault):
    """Go silent, and carry on when the wait is over."""

    _: KW_ONLY
    wait: Wait = FOREVER


@dataclass(frozen=True)
class Garble(Fault):
    """Send half an event's JSON in place of the event, and carry on."""


@dataclass(frozen=True)
class Fail(Fault):
    """Report an error inside the 200, and end."""

    error: Error = field(default_factory=lambda: Error(503, "The server is overloaded."))


@dataclass(frozen=True)
class Reply(Answer):
    """A model's turn: reasoning, then text, then calls. `Reply()` is an empty turn."""

    text: str | Sequence[str] = ""  # a string streams word by word; a list gives the pieces
    _: KW_ONLY
    reasoning: str | None = None  # signed where the protocol signs; "" is a signature with no text
    calls: Sequence[Call] = ()
    finish: str = "stop"  # stop, length or filter; any other value goes out verbatim
    usage: Usage | None = field(default_factory=Usage)
    model: str | None = None  # by default, the one asked for
    stream: bool | None = None  # by default, as asked
    fault: Fault | None = None
    first_token: Wait = 0  # between the preamble and the first piece
    pace: float = 0  # seconds between pieces
    done: bool = True  # whether a Chat stream ends with [DONE]
    linger: Wait = 0  # how long a stream stays open after its last event

    @property
    def text_pieces(self):
        return words(self.text) if isinstance(self.text, str) else list(self.text)

    @property
    def whole_text(self):
        return "".join(self.text)

    @property
    def reasoning_pieces(self):
        return words(self.reasoning or "")


def words(text):
    return re.findall(r"\s*\S+|\s+", text)
