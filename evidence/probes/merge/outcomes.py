"""What one request showed. Notes are in the probe's own words, because an upstream's can hold anything."""

import re
from typing import Any

from evidence.models import ProbeResult
from evidence.probes.merge.scenarios import Scenario
from evidence.probes.sending import ProbeCall
from providers.failures.failure import Blame
from providers.failures.wordings import ROLE_ORDER
from providers.wire.errors import Category

Outcome = ProbeResult.Outcome

# The prompts are plain text with no tools, so a template has nothing but their roles to object to.
_ROLE_ERROR = re.compile(
    ROLE_ORDER + r"|jinja exception|templateerror|chat.template|unable to generate parser for this template",
    re.IGNORECASE,
)


def observed(sent: ProbeCall, scenario: Scenario) -> dict[str, Any]:
    """The fields of a ProbeResult that judge the reply."""
    outcome = _outcome(sent)
    return {
        "outcome": outcome,
        "markers_ok": all(marker in sent.text for marker in scenario.markers) if outcome == Outcome.ACCEPTED else None,
        "notes": "; ".join(_notes(sent, outcome) + sent.adjusted),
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
    if sent.stream_end == "eof" and not attempt.decoder.has_content:
        return Outcome.EMPTY
    return Outcome.ENDPOINT_ERROR


def _notes(sent: ProbeCall, outcome: Outcome) -> list[str]:
    if outcome == Outcome.ACCEPTED:
        is_whole = sent.attempt.reader.is_stream is False
        remarks = {"no text": not sent.text.strip(), "answered whole, not streamed": is_whole}
        return [remark for remark, applies in remarks.items() if applies]
    return [sent.failure_in_words] if outcome == Outcome.ENDPOINT_ERROR else []
