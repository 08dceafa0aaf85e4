"""The findings of every kind of probe, for the pages that show them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from django.db.models import Q
from django.urls import reverse

from evidence.models import ProbeKind, ProbeResult, ProbeRun
from evidence.probes.capabilities import findings as capabilities
from evidence.probes.merge import findings as merge
from evidence.probes.runs import mark_dead_runs

Status = ProbeRun.Status
Found = merge.Finding | capabilities.Capabilities


def findings_of(kind: str, run: ProbeRun | None = None) -> Sequence[Found]:
    return merge.findings(run) if kind == ProbeKind.MERGE else capabilities.findings(run)


class TargetFindings(NamedTuple):
    outcomes: dict[str, str]  # by capability scenario; one that no run has settled is absent
    context_window: int | None
    needs_merging: bool | None
    conflicts: list[str]  # sentences on how the settings in force go against the evidence
    run: int  # the latest that any of it comes from


def current_findings() -> dict[str, TargetFindings]:
    """What probes have found, by `connection/model`, for the connections that still exist."""
    merging = {one.target: one for one in merge.findings() if one.is_connected}
    capable = {one.target: one for one in capabilities.findings() if one.is_connected}
    found = {}
    for target in merging | capable:
        of_merge, of_capabilities = merging.get(target), capable.get(target)
        both: list[Found] = [one for one in (of_merge, of_capabilities) if one]
        rows = [each.standing for each in of_capabilities.scenarios.values()] if of_capabilities else []
        found[target] = TargetFindings(
            {row.scenario: row.outcome for row in rows if row.outcome != ProbeResult.Outcome.INCONCLUSIVE},
            next((row.context_window for row in rows if row.context_window), None),
            of_merge.basis.supports if of_merge and of_merge.basis else None,
            [conflict for one in both for conflict in one.conflicts],
            max(one.first_row.run_id for one in both),
        )
    return found


class Notice(NamedTuple):
    text: str
    url: str
    run: int | None = None  # the run to dismiss; a conflict goes only when it is resolved


def needing_attention() -> list[Notice]:
    """For the dashboard: changed findings, settings that go against the evidence, and runs that went wrong."""
    mark_dead_runs()
    unseen = ProbeRun.objects.filter(~Q(message="") | ~Q(changes=[]), dismissed=False, finished_at__isnull=False)
    changes, troubles = [], defaultdict(list)
    for run in unseen:
        changes += [Notice(f"Run {run.pk}, {change}", _page(run), run.pk) for change in run.changes]
        if run.message and run.status != Status.CANCELLED:
            troubles[run.status, run.message].append(run)
    grid = reverse("admin:evidence_proberesult_changelist")
    conflicts = [
        Notice(f"{one.target}: {conflict}", f"{grid}?kind={kind}")
        for kind in ProbeKind
        for one in findings_of(kind)
        for conflict in one.conflicts
    ]
    return [*changes, *conflicts, *map(_trouble, troubles.values())]


def dismiss(run: ProbeRun) -> None:
    """Takes a run's notices off the dashboard, with those of earlier runs that only went wrong in the same way."""
    alike = Q(pk__lt=run.pk, status=run.status, message=run.message, changes=[])
    ProbeRun.objects.filter(Q(pk=run.pk) | alike, finished_at__isnull=False).update(dismissed=True)


def _trouble(alike: list[ProbeRun]) -> Notice:
    last = alike[0]
    others = f" and {len(alike) - 1} before it" if len(alike) > 1 else ""
    return Notice(f"Probe run {last.pk}{others}: {last.status_in_words.lower()}. {last.message}", _page(last), last.pk)


def _page(run: ProbeRun) -> str:
    return reverse("admin:evidence_proberun_change", args=[run.pk])
