"""The merge evidence for each target, set beside the flag in force and beside earlier runs."""

from collections import defaultdict
from dataclasses import dataclass

from evidence.models import ProbeKind, ProbeResult, ProbeRun
from evidence.probes.history import InForce, Settings, recent_rows
from evidence.probes.merge.readings import WEAK_SIGN, Evidence, Pair, Reading, evidence_in
from evidence.probes.merge.scenarios import LATE_SYSTEM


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
    remedy: str = ""  # what live traffic already does about a rejection here

    @property
    def standing(self) -> Reading | None:
        """The latest conclusive reading. A run that was throttled, say, does not undo an earlier finding."""
        return self.pair.conclusion or self.earlier

    @property
    def changed(self) -> bool:
        return self.earlier is not None and self.standing is not self.earlier


@dataclass(frozen=True)
class Finding:
    evidence: Evidence  # of the latest run
    history: list[Evidence]  # newest first, from that run back
    cells: list[Cell]
    flag: Flag | None  # None if the connection is gone

    @property
    def target(self) -> str:
        return self.evidence.target

    @property
    def first_row(self) -> ProbeResult:
        return self.evidence.first_row

    @property
    def is_connected(self) -> bool:
        return self.flag is not None

    @property
    def basis(self) -> Evidence | None:
        """The latest run that settles the flag, unless a later reading goes against it."""
        found = next((evidence for evidence in self.history if evidence.supports is not None), None)
        readings = {cell.standing for cell in self.cells}
        calls_for_merging = Reading.NEEDED in readings or (
            Reading.SUSPECT in readings and Reading.AGAINST not in readings
        )
        return found if found and found.supports == calls_for_merging else None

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
    def conflicts(self) -> list[str]:
        return [self.conflict] if self.conflict else []

    @property
    def changes(self) -> list[str]:
        return [
            f"{cell.pair.scenario.name} changed from “{cell.earlier}” to “{cell.standing}”."
            for cell in self.cells
            if cell.changed
        ]

    @property
    def needless(self) -> bool:
        """Whether merging is on although the evidence shows no need for it."""
        return bool(self.flag and self.flag.on and self.basis and not self.basis.supports and not self.conflict)

    @property
    def adoptable(self) -> bool:
        if self.flag is None or self.basis is None:
            return False
        return self.flag.adopted_run is None or self.flag.on != self.basis.supports


def findings(run: ProbeRun | None = None) -> list[Finding]:
    """Each target as `run` found it, or as its latest run did. Conflicts come first."""
    histories = defaultdict(list)
    for evidence in reversed(list(evidence_in(recent_rows(ProbeKind.MERGE, run)))):
        histories[evidence.first_row.target_key].append(evidence)
    in_force, found = InForce(), []
    for key, history in histories.items():
        if run is None or history[0].run_id == run.pk:
            settings = in_force.settings(*key)
            found.append(Finding(history[0], history, _cells(history, settings), _flag(settings) if settings else None))
    return sorted(found, key=lambda one: (not one.conflict, one.flag is None, one.target))


def _cells(history: list[Evidence], settings: Settings | None) -> list[Cell]:
    latest, *earlier = history
    cells = []
    for index, pair in enumerate(latest.pairs):
        readings = ((evidence.pairs[index].conclusion, evidence.run_id) for evidence in earlier)
        reading, run_id = next((found for found in readings if found[0]), (None, None))
        remedy = ""
        if settings and pair.scenario is LATE_SYSTEM and (pair.conclusion or reading) is Reading.LATE_REJECTED:
            setting = settings.quirk("late_system", "auto")
            remedy = f"Live traffic sends it as user text ({setting.source})." if setting.value == "as_user" else ""
        cells.append(Cell(pair, reading, run_id, remedy))
    return cells


def _flag(settings: Settings) -> Flag:
    on, source = settings.quirk("merge_messages", False)
    if settings.profile.adopted_merge is not None:
        return Flag(on, f"adopted from run {settings.profile.adopted_run}", settings.profile.adopted_run)
    return Flag(on, source)
