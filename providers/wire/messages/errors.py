"""Anthropic's error object."""

from providers.wire.errors import Category, Problem
from providers.wire.json import Json

_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
    504: "timeout_error",
}
_TOO_LONG = "prompt is too long"  # Claude Code compacts its history on these words


def error_body(problem: Problem) -> Json:
    status, message = problem.category.status, problem.message
    kind = _TYPES.get(status, "invalid_request_error" if status < 500 else "api_error")
    if problem.category is Category.CONTEXT_LENGTH and _TOO_LONG not in message:
        message = f"{_TOO_LONG}: {message}"
    return {"type": "error", "error": {"type": kind, "message": message, **problem.details}}
