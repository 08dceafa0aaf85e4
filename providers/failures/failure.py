"""Why an attempt failed, in the terms that routing and health decide on."""

import enum
from dataclasses import dataclass, field
from typing import Any

from providers.failures.quotes import without_literals
from providers.wire.errors import Category, Problem


class Blame(enum.Enum):
    REQUEST = enum.auto()  # this model will not take this request
    CONTEXT = enum.auto()
    POLICY = enum.auto()
    ACCOUNT = enum.auto()  # a bad credential, or no credit
    RATE_LIMIT = enum.auto()
    NO_MODEL = enum.auto()
    SERVER = enum.auto()  # 5xx, overload, loading, or a reply that is unreadable or cut
    NETWORK = enum.auto()
    TIMEOUT = enum.auto()
    EMPTY = enum.auto()
    CHANCE = enum.auto()  # this one generation went wrong, on a server that is well
    OUTPUT = enum.auto()  # the reply breaks the client's schema, or holds a bad tool call
    OURS = enum.auto()  # the gateway's own fault, or the client went away


class Flaw(enum.StrEnum):
    """What was wrong with an answer that the upstream sent as a success. All but the first are bad tool calls."""

    TRUNCATED = "truncated_prompt"
    UNDECLARED_TOOL = "undeclared_name"
    ARGUMENTS_NOT_JSON = "not_json"
    ARGUMENTS_BREAK_SCHEMA = "against_schema"
    UNUSABLE_CALL = "unusable"  # the server or the decoder could not read it, or `tool_choice` forbids it


_SHARED = frozenset({Blame.ACCOUNT, Blame.RATE_LIMIT, Blame.NETWORK})


@dataclass(frozen=True)
class Failure:
    blame: Blame
    category: Category
    message: str  # with credentials and account ids removed
    code: str | None = None
    wait: float | None = None  # seconds, if the upstream stated them
    details: dict[str, Any] = field(default_factory=dict)
    stored: str | None = None  # the message with no word of the prompt or reply, if it may quote either
    shared: bool | None = None  # whether every key would meet it, where the blame does not tell
    param: str | None = None  # the field that the upstream says is at fault
    is_slow: bool = False  # it used up a time limit, as a retry would
    is_of_model: bool = False  # a rate limit that says nothing of the connection's other models
    flaw: Flaw | None = None

    @property
    def for_log(self) -> str:
        """What the log and a hold may keep of the message."""
        return without_literals(self.message) if self.stored is None else self.stored

    @property
    def is_shared(self) -> bool:
        """Whether the failure is plainly the account's or the server's. Any other may be this request's doing."""
        return self.blame in _SHARED if self.shared is None else self.shared

    @classmethod
    def of_request(cls, problem: Problem) -> "Failure":
        return cls(Blame.REQUEST, problem.category, problem.message)
