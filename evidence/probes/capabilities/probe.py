"""Puts the capability scenarios to one target, within its budget."""

import re
from dataclasses import replace

from msgspec import structs

from evidence.models import ProbeResult
from evidence.probes.capabilities import window
from evidence.probes.capabilities.outcomes import judged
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
    most_tokens = (window.MAX_REQUESTS * window.LARGEST_SIZE, (len(SCENARIOS) + window.MAX_REQUESTS) * MAX_TOKENS)

    def visit(self, visit: Visit, upstream: Upstream) -> None:
        upstream = replace(upstream, alternatives=())  # or a Chat request would always go out as Chat
        quirks = _quirks_for_probing(upstream)
        counts: dict[str, int | None] = {}
        for scenario in SCENARIOS:
            most_input = _MOST_INPUT.get(scenario.name, _USUAL_MOST_INPUT)
            if not visit.budget.allows(most_input, MAX_TOKENS):
                if scenario.name == CONTROL:
                    return visit.record_rest(Outcome.INCONCLUSIVE, f"not sent: {visit.budget.refusal}")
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
        return _WindowProbe(visit, upstream, quirks, counts.get(CONTROL) or 0).run()


class _WindowProbe:
    """Sends the prompts that a window search asks for. It goes by the server's counts, or else by the answers."""

    def __init__(self, visit: Visit, upstream: Upstream, quirks: Quirks, overhead: int) -> None:
        self._visit, self._upstream, self._quirks = visit, upstream, quirks
        self._search = window.WindowSearch(overhead)
        self._calls: list[ProbeCall] = []
        self._max_tokens = window.MAX_TOKENS
        self._counts_tokens = True
        self._recalled = 0  # the largest prompt of which the model gave every code

    def run(self) -> None:
        search, stopped = self._search, ""
        while not stopped and (size := search.next_size()):
            stopped = self._try(size)
        outcome, notes = self._conclusion(stopped)
        if self._counts_tokens and 0 < self._recalled < search.read / 2:
            notes += f"; that is by the server's count, and the model gave every code only up to {self._recalled:,}"
        found = search.window or search.stated_window
        self._visit.record(CONTEXT, sent=self._calls, outcome=outcome, context_window=found, notes=notes)

    def _try(self, size: int) -> str:
        """Sends one prompt, and tells the search what came of it. Returns why the search must stop, if it must."""
        visit, search = self._visit, self._search
        most_input = round(size * 1.1) + window.FIRST_SIZE * 2
        if len(self._calls) == window.MAX_REQUESTS:
            return f"{window.MAX_REQUESTS} requests did not settle it"
        if not visit.budget.allows(most_input, self._max_tokens):
            return visit.budget.refusal
        fields, codes = window.long_question(search.words_for(size))
        body = _body(visit, fields, self._max_tokens)
        sent = visit.send(f"{CONTEXT}, {size:,} tokens", self._upstream, self._quirks, body, most_input)
        self._calls.append(sent)
        if failure := sent.attempt.failure:
            if not _is_too_long(sent):
                return f"at {size:,} tokens: {sent.failure_in_words}"
            search.was_refused(size, failure.message)
            return ""
        count, given = sent.input_tokens or 0, [code in sent.text for code in codes]
        if not search.read:  # some servers give the same count for any request
            self._counts_tokens = count >= max(size, search.overhead + size * 0.9)
        if all(given):
            self._recalled = size
        if self._counts_tokens and count:
            (search.was_read if count >= size * 0.985 else search.was_cut)(size, count)
        elif all(given):
            search.was_read(size, None)
        elif sent.stream_end == "length" and self._max_tokens < MAX_TOKENS:
            self._max_tokens = MAX_TOKENS  # and the same size is tried again
        elif search.read and any(given):
            search.was_cut(size, None)
        else:
            return f"at {size:,} tokens: wrong answer, with no token count to show what arrived"
        return ""

    def _conclusion(self, stopped: str) -> tuple[Outcome, str]:
        search = self._search
        if not (search.window or search.stated_window):
            read = f"reads at least {search.read:,} tokens" if search.read else ""
            return Outcome.INCONCLUSIVE, "; ".join(filter(None, (read, stopped))) or "even a short prompt is too long"
        caveat = "" if search.window else f"; the server's own figure, with {search.read:,} tokens read; {stopped}"
        if not search.cuts_silently:
            return Outcome.SUPPORTED, f"a longer prompt is refused{caveat}"
        if self._counts_tokens:
            return Outcome.IGNORED, f"a longer prompt is cut without an error{caveat}"
        return Outcome.FAILED, "the model loses part of a longer prompt, with no token count to show why"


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
