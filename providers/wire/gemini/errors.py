"""Google's error object."""

import math

from providers.wire.errors import Problem
from providers.wire.json import Json

_DETAIL = "type.googleapis.com/google.rpc."
_STATUSES = {
    401: "UNAUTHENTICATED",
    402: "RESOURCE_EXHAUSTED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    499: "CANCELLED",
    502: "UNAVAILABLE",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}


def error_body(problem: Problem) -> Json:
    code = problem.category.status
    status = _STATUSES.get(code, "INVALID_ARGUMENT" if code < 500 else "INTERNAL")
    details = [{"@type": f"{_DETAIL}ErrorInfo", "reason": problem.category.upper(), "domain": "turnout"}]
    if problem.retry_after is not None:  # Gemini CLI ignores the Retry-After header
        details.append({"@type": f"{_DETAIL}RetryInfo", "retryDelay": f"{math.ceil(problem.retry_after)}s"})
    error = {"code": code, "message": problem.message, "status": status, "details": details}
    return {"error": error | problem.details}
