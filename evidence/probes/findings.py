"""The evidence for each target, set beside the flag in force and beside earlier runs."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from django.db.models import F, QuerySet, Window
from django.db.models.functions import RowNumber
from django.urls import reverse

from evidence.models import ProbeResult, ProbeRun
from evidence.probes.readings import WEAK_SIGN, Evidence, Pair, Reading, evidence_in
from evidence.probes.runs import mark_dead_runs
from evidence.probes.scenarios import CONTROL
from providers.models import Connection, ModelProfile, QuirkSource, quirks_in_force

Status = ProbeRun.Status

RUNS_REMEMBERED = 5  # how far back to look for a reading, past runs that gave none
MAX_NOTICES = 5
_SOURCES = {
    QuirkSource.CATALOG: "the provider's default",
    QuirkSource.CONNECTION: "set on the connection",
    QuirkSource.MODEL: "set for this model",
}


class Notice(NamedTuple):
    text: str
    url: str


@dataclass(frozen=True)
class Flag:
    """`merge_messages` as live traffic has it."""

    on: bool
    source: str
    adopted_run: int | None = None


@dataclass(frozen=True)
class Cell:
    pair: Pair
    earlier: Reading | None  # the last conclusive reading before this one
    earlier_run: int | None

    @property
    def standing(self) -> Reading | None:
        """The latest conclusive reading. A run that was throttled, say, does not undo an earlier finding."""
        return self.earlier if self.pair.reading is Reading.INCONCLUSIVE else self.pair.reading

    @property
    def changed(self) -> bool:
        return self.earlier is not None and self.standing is not self.earlier


@dataclass(frozen=True)
class Finding:
    evidence: Evidence
    cells: list[Cell]
    flag: Flag | None  # None if the connection is gone

    @property
    def conflict(self) -> str:
        """How the flag in force harms this target's requests, going by the evidence."""
        readings = {cell.standing for cell in self.cells}
        if self.flag is None:
            return ""
        if Reading.NEEDED in readings:
            return "" if self.flag.on else "Merging is off, but this model rejects unmerged messages."
        if Reading.AGAINST in readings:
            return "Merging is on, but this model rejects merged messages." if self.flag.on else ""
        if Reading.SUSPECT in readings and not self.flag.on:
            weak = all(cell.pair.weak for cell in self.cells if cell.standing is Reading.SUSPECT)
            caveat = f" ({WEAK_SIGN})" if weak else ""
            return f"Merging is off, and this model may drop an unmerged message silently{caveat}."
        return ""

    @property
    def needless(self) -> bool:
        """Whether merging is on although the evidence shows no need for it."""
        return bool(self.flag and self.flag.on and self.evidence.supports is False and not self.conflict)

    @property
    def adoptable(self) -> bool:
        if self.flag is None or self.evidence.supports is None:
            return False
        return self.flag.adopted_run is None or self.flag.on != self.evidence.supports


def findings(run: ProbeRun | None = None) -> list[Finding]:
    """Each target as `run` found it, or as its latest run did. Conflicts come first."""
    results = ProbeResult.objects.all()
    if run:
        results = results.filter(run__lte=run, model__in=run.results.values("model"))
    histories = defaultdict(list)
    for evidence in reversed(list(evidence_in(_recent(results)))):
        histories[evidence.provider, evidence.connection, evidence.model].append(evidence)
    connections = {(found.provider, found.name): found for found in Connection.objects.prefetch_related("profiles")}
    found = [
        Finding(latest, _cells(latest, earlier), _flag(connections.get((provider, connection)), model))
        for (provider, connection, model), (latest, *earlier) in histories.items()
        if run is None or latest.run_id == run.pk
    ]
    return sorted(found, key=lambda one: (not one.conflict, one.flag is None, one.evidence.target))


def needing_attention() -> list[Notice]:
    """For the dashboard: a last run that went wrong, flags that the evidence contradicts, and changed readings."""
    mark_dead_runs()
    notices = []
    last = ProbeRun.objects.filter(finished_at__isnull=False).first()
    if last and last.status != Status.FINISHED:
        text = f"Probe run {last.pk}: {last.get_status_display().lower()}. {last.message}"
        notices.append(Notice(text, reverse("admin:evidence_proberun_change", args=[last.pk])))
    grid, found = reverse("admin:evidence_proberesult_changelist"), findings()
    notices += [Notice(f"{one.evidence.target}: {one.conflict}", grid) for one in found if one.conflict]
    notices += [
        Notice(f"{one.evidence.target}: a reading changed in run {one.evidence.run_id}.", grid)
        for one in found
        if one.flag and not one.conflict and any(cell.changed for cell in one.cells)
    ]
    if len(notices) > MAX_NOTICES:
        notices[MAX_NOTICES - 1 :] = [Notice(f"{len(notices) - MAX_NOTICES + 1} more probe findings.", grid)]
    return notices


def _recent(results: QuerySet[ProbeResult]) -> QuerySet[ProbeResult]:
    """The rows of every run that is among some target's last few."""
    age = Window(RowNumber(), partition_by=["provider", "connection", "model"], order_by=F("run").desc())
    first_rows = results.filter(scenario=CONTROL.name, variant=ProbeResult.Variant.PRESERVE)
    recent = first_rows.annotate(age=age).filter(age__lte=RUNS_REMEMBERED)
    return ProbeResult.objects.filter(run__in=recent.values("run"))


def _cells(latest: Evidence, earlier: list[Evidence]) -> list[Cell]:
    cells = []
    for index, pair in enumerate(latest.pairs):
        readings = ((evidence.pairs[index].reading, evidence.run_id) for evidence in earlier[: RUNS_REMEMBERED - 1])
        conclusive = (found for found in readings if found[0] not in (None, Reading.INCONCLUSIVE))
        cells.append(Cell(pair, *next(conclusive, (None, None))))
    return cells


def _flag(connection: Connection | None, model: str) -> Flag | None:
    if connection is None:
        return None
    profile = next((profile for profile in connection.profiles.all() if profile.name == model), ModelProfile())
    quirks = quirks_in_force(connection.catalog_entry, connection.quirks, profile, model)
    on, source = quirks.get("merge_messages", (False, QuirkSource.CATALOG))
    if source is QuirkSource.PROBE:
        return Flag(on, f"adopted from run {profile.adopted_run}", profile.adopted_run)
    return Flag(on, _SOURCES[source])
