"""What one reply shows of a capability. Notes are in the probe's own words, because an upstream's can hold anything."""

import re

from evidence.models import ProbeResult
from evidence.probes.capabilities.scenarios import CONTROL, Answer, Question, Scenario, parsed
from evidence.probes.sending import ProbeCall
from providers.failures.failure import Blame
from providers.wire.conversation import ToolCall

Outcome = ProbeResult.Outcome

# The part under test has 130 tokens or more. A placeholder for it, or the call before a result, has fewer than this.
FEWEST_EXTRA_TOKENS = {"tool_result": 90}
USUAL_FEWEST_EXTRA_TOKENS = 40
# A count that falls further shows that the part took the place of a template's long default system prompt.
MOST_FEWER_TOKENS = 30


def answer_in(sent: ProbeCall) -> Answer:
    parts = sent.attempt.decoder.parts
    return Answer(sent.text, [(part.name, parsed(part.arguments)) for part in parts if type(part) is ToolCall])


def judged(sent: ProbeCall, scenario: Scenario, question: Question, baseline: int | None) -> tuple[Outcome, str]:
    """The outcome, and a note. `baseline` is the input count of a request without the part under test."""
    attempt, failure = sent.attempt, sent.attempt.failure
    if failure and failure.blame is Blame.CHANCE:
        return Outcome.FAILED, "the server could not read what the model wrote"
    if failure:
        return (Outcome.REJECTED if _is_refusal(sent, scenario) else Outcome.INCONCLUSIVE), sent.failure_in_words
    answer = answer_in(sent)
    if question.is_right(answer):
        return Outcome.SUPPORTED, ""
    said_something = bool(answer.text.strip() or answer.calls)
    # A schema that is enforced by a grammar adds no tokens, so only the reply can show that it was dropped.
    may_be_enforced = scenario.name == "schema" and (not said_something or re.match(r'\s*\{\s*"door_\d', answer.text))
    if baseline and sent.input_tokens and not may_be_enforced:
        extra = sent.input_tokens - baseline
        if -MOST_FEWER_TOKENS < extra < FEWEST_EXTRA_TOKENS.get(scenario.name, USUAL_FEWEST_EXTRA_TOKENS):
            return Outcome.IGNORED, f"counted {sent.input_tokens} input tokens, against {baseline} without it"
    if not said_something:
        ran_out = attempt.finish and attempt.finish.reason == "length"
        return Outcome.INCONCLUSIVE, "the output limit came before any answer" if ran_out else "the reply is empty"
    if scenario.name == CONTROL or (baseline and sent.input_tokens):
        return Outcome.FAILED, "wrong answer"
    return Outcome.FAILED, "wrong answer, with no token count to show whether the part arrived"


def _is_refusal(sent: ProbeCall, scenario: Scenario) -> bool:
    """Whether the server will not take this request. llama.cpp says so with a 500, and OpenRouter with a 404."""
    failure = sent.attempt.failure
    assert failure
    if failure.blame is Blame.REQUEST:
        return True
    may_be = scenario.subject and sent.attempt.status and failure.blame in (Blame.SERVER, Blame.NO_MODEL)
    refuses = re.search(r"support|requires|not (allowed|enabled)|jinja|template", failure.message, re.IGNORECASE)
    return bool(may_be and refuses and re.search(scenario.subject, failure.message, re.IGNORECASE))
