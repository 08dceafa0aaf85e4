"""OpenAI's error object, which Chat Completions and Responses share."""

from providers.wire.errors import Category, Problem
from providers.wire.json import Json

_TYPES = {401: "authentication_error", 402: "insufficient_quota", 403: "permission_error", 429: "rate_limit_error"}


def error_body(problem: Problem) -> Json:
    category = problem.category
    kind = _TYPES.get(category.status, "invalid_request_error" if category.status < 500 else "server_error")
    # Agents compact their history on this one code, whatever the upstream called it.
    code = category if category is Category.CONTEXT_LENGTH else problem.code or category
    return {"error": {"message": problem.message, "type": kind, "param": None, "code": code, **problem.details}}
