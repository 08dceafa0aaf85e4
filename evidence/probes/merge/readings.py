"""What a run's results mean. Nothing here is stored: a reading is always worked out from the rows."""

import enum
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby

from evidence.models import ProbeResult
from evidence.probes.merge.scenarios import CONTROL, DECISIVE, LATE_SYSTEM, SCENARIOS, Scenario
from providers.wire.errors import Category

Outcome, Variant = ProbeResult.Outcome, ProbeResult.Variant

# Keeping a boundary adds tokens, and losing one of the probe's messages takes away some twenty.
CLEARLY_FEWER_TOKENS = 5
WEAK_SIGN = "a weak sign: the control missed its marker too"
_UNSENT = (Outcome.NOT_APPLICABLE, Outcome.SETUP_ERROR)
_NOT_OF_ROLES = (Category.OUT_OF_CREDIT, Category.CONTENT_POLICY, Category.CONTEXT_LENGTH)


class Reading(enum.StrEnum):
    NEEDED = "Merging is needed"
    BOTH_ACCEPTED = "Both shapes are accepted"
    SUSPECT = "Both are accepted, but a message may be dropped unless merged"
    AGAINST = "Merged messages are rejected"
    INCONCLUSIVE = "Inconclusive"
    # These two say nothing for or against the flag.
    LATE_ACCEPTED = "A late system message is accepted"
    LATE_REJECTED = "May take no late system message, which merging cannot cure"


@dataclass(frozen=True)
class Pair:
    """One scenario on one target in one run. A run that was cut short may lack either row."""

    scenario: Scenario
    preserve: ProbeResult | None
    merge: ProbeResult | None
    controlled: bool  # both control requests were accepted
    control_marked: bool  # and both returned their marker
    errors_follow_roles: bool = False  # each request with adjacent messages got a 500, and its merged twin an answer

    @property
    def rows(self) -> list[ProbeResult]:
        return [row for row in (self.preserve, self.merge) if row]

    @property
    def outcomes(self) -> tuple[str, str]:
        return self.preserve.outcome if self.preserve else "not run", self.merge.outcome if self.merge else "not run"

    @property
    def reading(self) -> Reading | None:
        if self.scenario not in DECISIVE:
            return None
        match self.controlled, *self._as_read:
            case True, Outcome.ROLE_REJECTED, Outcome.ACCEPTED:
                return Reading.NEEDED
            case True, Outcome.ACCEPTED, Outcome.ACCEPTED:
                return Reading.SUSPECT if _seems_dropped(*self.rows) else Reading.BOTH_ACCEPTED
            case True, _, Outcome.ROLE_REJECTED:
                return Reading.AGAINST
        return Reading.INCONCLUSIVE

    @property
    def conclusion(self) -> Reading | None:
        """The reading if it is conclusive, or what `late_system` showed."""
        if self.scenario is not LATE_SYSTEM:
            return None if self.reading is Reading.INCONCLUSIVE else self.reading
        outcomes = set(self._as_read) if self.controlled else set()
        if Outcome.ROLE_REJECTED in outcomes:
            return Reading.LATE_REJECTED
        return Reading.LATE_ACCEPTED if Outcome.ACCEPTED in outcomes else None

    @property
    def _as_read(self) -> list[str]:
        """The outcomes, with a refusal in unfamiliar words taken as one of roles: only they differ from the control."""
        refusals = (400, 422, 500) if self.errors_follow_roles else (400, 422)
        return [
            Outcome.ROLE_REJECTED
            if row
            and row.outcome == Outcome.ENDPOINT_ERROR
            and row.status in refusals
            and not row.notes.startswith(_NOT_OF_ROLES)
            else outcome
            for row, outcome in zip((self.preserve, self.merge), self.outcomes, strict=True)
        ]

    @property
    def weak(self) -> bool:
        """Whether only missing markers suggest a dropped message, on a model that misses markers anyway."""
        return self.reading is Reading.SUSPECT and not self.control_marked and not _counted_fewer(*self.rows)

    @property
    def in_words(self) -> str:
        if self.outcomes[0] in _UNSENT or len(self.rows) < 2:
            return ""
        if self.reading and not self.controlled:
            return f"{self.reading}: the control was not accepted"
        if self.weak:
            return f"{self.reading} ({WEAK_SIGN})"
        if self.scenario is LATE_SYSTEM and Outcome.ROLE_REJECTED in (
            self._as_read if self.controlled else self.outcomes
        ):
            return Reading.LATE_REJECTED
        return self.reading or ""


def _seems_dropped(preserve: ProbeResult, merge: ProbeResult) -> bool:
    return bool(merge.markers_ok and not preserve.markers_ok) or _counted_fewer(preserve, merge)


def _counted_fewer(preserve: ProbeResult, merge: ProbeResult) -> bool:
    kept, joined = preserve.input_tokens, merge.input_tokens
    return bool(kept and joined and joined - kept >= CLEARLY_FEWER_TOKENS)


@dataclass(frozen=True)
class Evidence:
    """What one run found on one target."""

    run_id: int
    provider: str
    connection: str
    model: str
    pairs: list[Pair]  # one per scenario, in their order

    @property
    def target(self) -> str:
        return f"{self.connection or self.provider}/{self.model}"

    @property
    def first_row(self) -> ProbeResult:
        return next(row for pair in self.pairs for row in pair.rows)

    @property
    def asked(self) -> bool:
        return self.first_row.outcome not in _UNSENT

    @property
    def decisive(self) -> list[Pair]:
        return [pair for pair in self.pairs if pair.scenario in DECISIVE]

    @property
    def supports(self) -> bool | None:
        """The value of `merge_messages` that may be adopted from it, if any."""
        readings = {pair.reading for pair in self.decisive}
        if Reading.NEEDED in readings:
            return True
        if Reading.SUSPECT in readings:
            return None if Reading.AGAINST in readings else True
        if all(pair.controlled and pair.preserve and pair.preserve.markers_ok for pair in self.decisive):
            return False
        return None


def evidence_in(results: Iterable[ProbeResult]) -> Iterator[Evidence]:
    """Groups result rows by run and target. They must be in the order in which they were written."""
    for key, group in groupby(results, lambda row: (row.run_id, row.provider, row.connection, row.model)):
        rows = {(row.scenario, row.variant): row for row in group}
        both = {
            scenario: (rows.get((scenario.name, Variant.PRESERVE)), rows.get((scenario.name, Variant.MERGE)))
            for scenario in SCENARIOS
        }
        controlled = all(row and row.outcome == Outcome.ACCEPTED for row in both[CONTROL])
        marked = all(row and row.markers_ok for row in both[CONTROL])
        patterned = all(
            kept and joined and kept.status == 500 and joined.outcome == Outcome.ACCEPTED
            for kept, joined in map(both.__getitem__, DECISIVE)
        )
        yield Evidence(*key, [Pair(scenario, *pair, controlled, marked, patterned) for scenario, pair in both.items()])
