"""Puts the capability scenarios to one target, within its budget."""

import re
from dataclasses import replace

from msgspec import structs

from evidence.models import ProbeResult
from evidence.probes.capabilities import window
from evidence.probes.capabilities.outcomes import answer_in, judged
from evidence.probes.capabilities.scenarios import CONTEXT, CONTROL, NAMES, SCENARIOS
from evidence.probes.sending import ProbeCall
from evidence.probes.visit import Visit
from providers.failures.failure import Blame
from providers.failures.repair.storage import in_force
from providers.upstream import Upstream
from providers.wire.errors import Problem
from providers.wire.json import Json, without
from providers.wire.quirks import Quirks

Outcome = ProbeResult.Outcome

MAX_TOKENS = 1024  # room for a model that reasons first
_MOST_INPUT = {"image": 16_000}  # some small models bill a picture as that many tokens
_USUAL_MOST_INPUT = 1500
_TESTED_FIELDS = ("tools", "tool_choice", "parallel_tool_calls", "response_format")
_ACCOUNT_LIMIT = re.compile(r"per.(minute|day)|\bTPM\b|rate.limit|quota|afford|credits", re.IGNORECASE)
_UNPRICED = "the model is hosted and has no price, so no large request is sent; give it a price, or 0 if it is free"


class CapabilityProbe:
    steps = tuple((name, "") for name in NAMES)
    not_set_up = Outcome.INCONCLUSIVE
    most_tokens = (window.MAX_REQUESTS * window.LARGEST_SIZE, len(NAMES) * MAX_TOKENS)

    def visit(self, visit: Visit, upstream: Upstream) -> None:
        upstream = replace(upstream, alternatives=())  # or a Chat request would always go out as Chat
        quirks = _quirks_for_probing(upstream)
        counts: dict[str, int | None] = {}
        for scenario in SCENARIOS:
            most_input = _MOST_INPUT.get(scenario.name, _USUAL_MOST_INPUT)
            if not visit.budget.allows(most_input, MAX_TOKENS):
                visit.record(scenario.name, outcome=Outcome.INCONCLUSIVE, notes=f"not sent: {visit.budget.refusal}")
                continue
            question = scenario.draw()
            try:
                sent = visit.send(
                    scenario.name, upstream, quirks, _body(visit, question.fields, MAX_TOKENS), most_input
                )
            except Problem:
                visit.record(
                    scenario.name, outcome=Outcome.INCONCLUSIVE, notes="not sent: the protocol cannot carry it"
                )
                continue
            baseline = counts.get(scenario.baseline)
            if set(counts.values()) == {sent.input_tokens}:
                baseline = None  # the server gives the same count for any request
            outcome, note = judged(sent, scenario, question, baseline)
            counts[scenario.name] = sent.input_tokens
            visit.record(
                scenario.name, sent=[sent], outcome=outcome, notes="; ".join(filter(None, (note, *sent.adjusted)))
            )
            if scenario.name == CONTROL and sent.attempt.failure:
                return visit.record_rest(Outcome.INCONCLUSIVE, "not sent: the control request got no answer")
        if upstream.price is None and not visit.target.is_self_hosted:
            return visit.record_rest(Outcome.INCONCLUSIVE, f"not sent: {_UNPRICED}")
        return _find_window(visit, upstream, quirks, counts.get(CONTROL))


def _find_window(visit: Visit, upstream: Upstream, quirks: Quirks, overhead: int | None) -> None:
    search, stopped, counts_tokens = window.WindowSearch(overhead or 0), "", True
    calls: list[ProbeCall] = []
    while not stopped and (size := search.next_size()):
        most_input = round(size * 1.1) + window.FIRST_SIZE * 2
        if len(calls) == window.MAX_REQUESTS:
            stopped = f"{window.MAX_REQUESTS} requests did not settle it"
        elif not visit.budget.allows(most_input, window.MAX_TOKENS):
            stopped = visit.budget.refusal
        else:
            question, last_code = window.long_question(search.words_for(size))
            body = _body(visit, question.fields, window.MAX_TOKENS)
            calls.append(sent := visit.send(f"{CONTEXT}, {size:,} tokens", upstream, quirks, body, most_input))
            if not search.read:
                counts_tokens = (sent.input_tokens or 0) >= size
            answer = answer_in(sent)
            if failure := sent.attempt.failure:
                if _is_too_long(sent):
                    search.was_refused(size, failure.message)
                else:
                    stopped = f"at {size:,} tokens: {sent.failure_in_words}"
            elif counts_tokens and sent.input_tokens:
                note = search.was_read if sent.input_tokens >= size * 0.985 else search.was_cut
                note(size, sent.input_tokens)
            elif question.is_right(answer):
                search.was_read(size, None)
            elif search.read and last_code in answer.text:
                search.was_cut(size, None)
            else:
                stopped = f"at {size:,} tokens: wrong answer, with no token count to show what arrived"
    found = search.window or search.stated_window
    outcome, notes = _conclusion(search, stopped, counts_tokens=counts_tokens)
    visit.record(CONTEXT, sent=calls, outcome=outcome, context_window=found, notes=notes)


def _conclusion(search: window.WindowSearch, stopped: str, *, counts_tokens: bool) -> tuple[Outcome, str]:
    if not (search.window or search.stated_window):
        read = f"reads at least {search.read:,} tokens" if search.read else ""
        return Outcome.INCONCLUSIVE, "; ".join(filter(None, (read, stopped))) or "even a short prompt is too long"
    caveat = "" if search.window else f"; the server's own figure, with {search.read:,} tokens read; {stopped}"
    if not search.cuts_silently:
        return Outcome.SUPPORTED, f"a longer prompt is refused{caveat}"
    if counts_tokens:
        return Outcome.IGNORED, f"a longer prompt is cut without an error{caveat}"
    return Outcome.FAILED, "the model loses the start of a longer prompt, with no token count to show why"


def _is_too_long(sent: ProbeCall) -> bool:
    """Whether the prompt was refused for its size. Only that differs from a request that was answered."""
    failure = sent.attempt.failure
    if failure is None or _ACCOUNT_LIMIT.search(failure.message):
        return False
    return failure.blame in (Blame.CONTEXT, Blame.REQUEST)


def _body(visit: Visit, fields: Json, max_tokens: int) -> Json:
    # Hosted reasoning models refuse a temperature.
    sampling = {"temperature": 0} if visit.target.is_self_hosted else {}
    return {"model": visit.target.model, "stream": True, "max_tokens": max_tokens, **sampling, **fields}


def _quirks_for_probing(upstream: Upstream) -> Quirks:
    """The quirks of live traffic, but for those that would keep a part under test from the server."""
    quirks = upstream.quirks
    learned = in_force().filter(
        connection__name=upstream.account.name, model=upstream.model, repair__quirk="token_limit_field"
    )
    return structs.replace(
        quirks,
        unsupported_content=(),
        leading_system="keep",
        think_tags="read",
        token_limit_field=next((row.repair["value"] for row in learned), quirks.token_limit_field),
        drop_fields=tuple(name for name in quirks.drop_fields if name not in _TESTED_FIELDS),
        set_fields=without(quirks.set_fields, *_TESTED_FIELDS),
    )
