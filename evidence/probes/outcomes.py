"""What one sent showed. Notes are in the probe's own words, because an upstream's can hold anything."""

import re
from typing import Any

from evidence.models import ProbeResult
from evidence.probes.scenarios import Scenario
from evidence.probes.sending import ProbeCall
from providers.attempt import Attempt
from providers.failures.failure import Blame
from providers.failures.wordings import ROLE_ORDER
from providers.wire.conversation import Text
from providers.wire.errors import Category

Outcome = ProbeResult.Outcome

# The prompts are plain text with no tools, so a template has nothing but their roles to object to.
_ROLE_ERROR = re.compile(
    ROLE_ORDER + r"|jinja exception|templateerror|chat.template|unable to generate parser for this template",
    re.IGNORECASE,
)


def observed(sent: ProbeCall, scenario: Scenario) -> dict[str, Any]:
    """The fields of a ProbeResult that depend on the reply."""
    attempt, usage = sent.attempt, sent.attempt.decoder.usage
    outcome = _outcome(sent)
    text = "".join(part.text for part in attempt.decoder.parts if type(part) is Text)
    return {
        "requests": sent.transport.requests,
        "blocked": sent.transport.blocked,
        "status": attempt.status,
        "outcome": outcome,
        "stream_end": _stream_end(sent),
        "markers_ok": all(marker in text for marker in scenario.markers) if outcome == Outcome.ACCEPTED else None,
        "input_tokens": None if usage.input is None else usage.all_input,
        "output_tokens": None if usage.output is None else usage.all_output,
        "notes": "; ".join(_notes(attempt, outcome, text) + attempt.call.adjusted),
    }


def _outcome(sent: ProbeCall) -> Outcome:
    attempt, failure = sent.attempt, sent.attempt.failure
    if failure is None or failure.blame is Blame.EMPTY:
        return Outcome.ACCEPTED if attempt.decoder.has_content or attempt.decoder.reason else Outcome.EMPTY
    if _ROLE_ERROR.search(failure.message):
        return Outcome.ROLE_REJECTED
    if failure.category is Category.AUTHENTICATION or (attempt.status == 403 and failure.blame is Blame.NO_MODEL):
        return Outcome.AUTH_REJECTED
    if failure.category is Category.RATE_LIMIT:
        return Outcome.RATE_LIMITED
    if failure.blame is Blame.TIMEOUT and attempt.status != 408:
        return Outcome.TIMEOUT
    if _stream_end(sent) == "eof" and not attempt.decoder.has_content:
        return Outcome.EMPTY
    return Outcome.ENDPOINT_ERROR


def _stream_end(sent: ProbeCall) -> str:
    """The finish reason, or else how the stream stopped. Empty if none began."""
    attempt, failure = sent.attempt, sent.attempt.failure
    if attempt.status is None or attempt.status >= 300:
        return ""
    if failure is None or failure.blame is Blame.EMPTY:
        return attempt.decoder.reason or "done"
    if failure.blame is Blame.TIMEOUT:
        return "timeout"
    ran_dry = sent.transport.read_to_end and attempt.reader.is_stream is not False
    return "eof" if ran_dry and failure.category is Category.INVALID_RESPONSE else "error"


def _notes(attempt: Attempt, outcome: Outcome, text: str) -> list[str]:
    if outcome == Outcome.ACCEPTED:
        remarks = {"no text": not text.strip(), "answered whole, not streamed": attempt.reader.is_stream is False}
        return [remark for remark, applies in remarks.items() if applies]
    if outcome == Outcome.ENDPOINT_ERROR and attempt.failure:
        return ["no response" if attempt.status is None else attempt.failure.category.value]
    return []
