"""Puts each merge scenario to one target twice: as it is, and merged."""

from itertools import product

from msgspec import structs

from evidence.models import ProbeResult
from evidence.probes.merge.outcomes import observed
from evidence.probes.merge.scenarios import CONTROL, MAX_TOKENS, SCENARIOS
from evidence.probes.visit import Visit
from providers.upstream import Upstream

Outcome, Variant = ProbeResult.Outcome, ProbeResult.Variant

_MOST_INPUT = 200


class MergeProbe:
    steps = tuple((scenario.name, variant.value) for scenario, variant in product(SCENARIOS, Variant))
    not_set_up = Outcome.SETUP_ERROR
    most_tokens = (len(steps) * _MOST_INPUT, len(steps) * MAX_TOKENS)

    def visit(self, visit: Visit, upstream: Upstream) -> None:
        quirks = structs.replace(
            upstream.quirks,
            merge_messages=False,
            late_system="keep",
            leading_system="keep",
            developer_role="keep",
            assistant_after_tools=False,
        )
        for scenario in SCENARIOS:
            outcomes = set()
            for variant in Variant:
                body = scenario.body(upstream.model, merged=variant == Variant.MERGE)
                sent = visit.send(f"{scenario.name} {variant}", upstream, quirks, body, _MOST_INPUT)
                outcomes.add(visit.record(scenario.name, variant, [sent], **observed(sent, scenario)).outcome)
            if scenario is CONTROL and outcomes == {Outcome.TIMEOUT}:
                return visit.record_rest(Outcome.TIMEOUT, "not sent: both control requests timed out")
        return None
