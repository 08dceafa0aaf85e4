"""The kinds of probe that the engine can run."""

from collections.abc import Sequence
from typing import Protocol

from evidence.models import ProbeKind, ProbeRun
from evidence.probes.capabilities.probe import CapabilityProbe
from evidence.probes.merge.probe import MergeProbe
from evidence.probes.sending import NotSetUp, set_up
from evidence.probes.targets import ProbeTarget
from evidence.probes.visit import Step, Visit
from providers.upstream import Upstream


class Probe(Protocol):
    @property
    def steps(self) -> Sequence[Step]:
        """The rows that it writes for each target."""

    @property
    def not_set_up(self) -> str:
        """Their outcome if the target cannot be asked."""

    @property
    def most_tokens(self) -> tuple[int, int]:
        """The most input and output that it can use on one target."""

    def visit(self, visit: Visit, upstream: Upstream) -> None:
        """Sends its requests, and records every step."""


PROBES: dict[str, Probe] = {ProbeKind.MERGE: MergeProbe(), ProbeKind.CAPABILITIES: CapabilityProbe()}


def most_cost(kind: str, target: ProbeTarget, max_cost_usd: float | None) -> float | None:
    """The most that probing a target can cost, or None if its price is unknown. Call it only after the opt-in."""
    if not target.suits(kind):
        return 0.0
    try:
        price = set_up(target).price
    except NotSetUp:
        return 0.0
    if price is None:
        return 0.0 if target.is_self_hosted else None
    most = price.most(*PROBES[kind].most_tokens)
    return most if max_cost_usd is None else min(most, max_cost_usd)


def cost_in_words(most: float | None) -> str:
    if most is None:
        return "unknown, since the model has no price; only short requests are sent"
    return f"at most {dollars(most)}" if most else "nothing"


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if round(amount, 2) == amount else f"${amount:,.4f}"


def steps_in(run: ProbeRun) -> int:
    """How many rows the run has when it is complete."""
    return len(run.targets) * len(PROBES[run.kind].steps)
