"""What can go wrong, in terms that belong to no protocol."""

import enum
from dataclasses import dataclass, field
from typing import Any


class Category(enum.StrEnum):
    """The value of the `x-turnout-error` header, with the HTTP status that goes with it."""

    status: int

    def __new__(cls, name: str, status: int = 500) -> "Category":
        member = str.__new__(cls, name)
        member._value_, member.status = name, status
        return member

    INVALID_REQUEST = "provider_invalid_request", 400
    UNSUPPORTED_CONTENT = "provider_unsupported_content_block", 400
    CONTEXT_LENGTH = "context_length_exceeded", 400
    CONTENT_POLICY = "content_policy", 400
    INVALID_KEY = "invalid_api_key", 401
    BUDGET_EXCEEDED = "budget_exceeded", 402
    MODEL_NOT_ALLOWED = "model_not_allowed", 403
    MODEL_NOT_FOUND = "model_not_found", 404
    INVALID_MODEL = "provider_invalid_model", 404
    RESPONSE_NOT_FOUND = "previous_response_not_found", 404
    UNKNOWN_ENDPOINT = "unknown_endpoint", 404
    METHOD_NOT_ALLOWED = "method_not_allowed", 405
    REQUEST_TIMEOUT = "request_timeout", 408
    TOO_LARGE = "request_too_large", 413
    UNSUPPORTED_ENCODING = "unsupported_content_encoding", 415
    STRUCTURED_OUTPUT = "structured_output_invalid", 422
    NO_WEBSOCKET = "websocket_not_supported", 426
    KEY_RATE_LIMIT = "rate_limit_exceeded", 429
    RATE_LIMIT = "provider_rate_limit", 429
    CLIENT_GONE = "client_disconnected", 499
    GATEWAY_ERROR = "gateway_error", 500
    AUTHENTICATION = "provider_authentication", 502
    OUT_OF_CREDIT = "provider_out_of_credit", 502
    INVALID_RESPONSE = "provider_invalid_response", 502
    INVALID_TOOL_CALL = "invalid_tool_call", 502
    EMPTY = "empty_content", 502
    UNAVAILABLE = "provider_unavailable", 503
    NOT_LOADED = "provider_model_not_loaded", 503
    GATEWAY_UNAVAILABLE = "gateway_unavailable", 503
    TIMEOUT = "provider_timeout", 504


@dataclass(eq=False)
class Problem(Exception):
    """An error for the client. Each protocol renders it in its own shape."""

    category: Category
    message: str
    code: str | None = None  # the upstream's own, if it gave one
    retry_after: float | None = None
    details: dict[str, Any] = field(default_factory=dict)  # further fields of the error object
    stored: str | None = None  # the message for the log, if it was put together from upstreams' words

    def __str__(self) -> str:
        return self.message


class InvalidRequest(Problem):
    def __init__(self, message: str) -> None:
        super().__init__(Category.INVALID_REQUEST, message)


class Unsupported(Problem):
    """Content that cannot cross to the other side. The message names the part."""

    def __init__(self, message: str) -> None:
        super().__init__(Category.UNSUPPORTED_CONTENT, message)


class Garbled(Exception):
    """The upstream's reply cannot be read, is cut short, or ended on a failure."""


class BadGeneration(Garbled):
    """The model wrote something unusable, such as a malformed tool call. That says nothing of the server's health."""


class UpstreamError(Exception):
    """An error object inside a 200. The classifier reads `payload` as it would an error body."""

    def __init__(self, payload: object) -> None:
        self.payload = payload
