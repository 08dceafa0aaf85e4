"""What the capability runs say of each target today, beside the settings in force."""

from collections import defaultdict
from dataclasses import dataclass

from evidence.models import ProbeKind, ProbeResult, ProbeRun
from evidence.probes.capabilities.scenarios import CONTEXT, NAMES
from evidence.probes.history import InForce, Settings, recent_rows
from providers.models import ADOPTED_SETTINGS

Outcome = ProbeResult.Outcome

WINDOW_TOLERANCE = 0.1
_LACKS = {"system": "a system prompt", "tools": "tools", "image": "images"}


def value_of(row: ProbeResult) -> int | None:
    """What may be adopted from a row: a window, or whether the server takes the part. A wrong answer gives neither."""
    if row.scenario not in ADOPTED_SETTINGS or row.outcome in (Outcome.INCONCLUSIVE, Outcome.FAILED):
        return None
    return row.context_window if row.scenario == CONTEXT else row.outcome == Outcome.SUPPORTED


def is_near(window: int, other: int) -> bool:
    return abs(window - other) <= WINDOW_TOLERANCE * max(window, other)


def setting_in_words(scenario: str, value: int | None) -> str:
    if scenario == CONTEXT:
        return f"context window {value:,}" if value else "no known context window"
    if scenario == "system":
        return "system prompt kept" if value else "system prompt sent as user text"
    return f"{_LACKS[scenario]} {'allowed' if value else 'unsupported'}"


@dataclass(frozen=True)
class Capability:
    """One scenario on one target."""

    latest: ProbeResult
    conclusive: list[ProbeResult]  # newest first
    settings: Settings | None  # None if the connection is gone

    @property
    def scenario(self) -> str:
        return self.latest.scenario

    @property
    def standing(self) -> ProbeResult:
        """The latest conclusive row. A run that was throttled, say, does not undo an earlier finding."""
        return self.conclusive[0] if self.conclusive else self.latest

    @property
    def value(self) -> int | None:
        return value_of(self.standing)

    @property
    def earlier(self) -> ProbeResult | None:
        """The conclusive row before the latest, if the latest differs from it."""
        if len(self.conclusive) < 2 or self.standing is not self.latest:
            return None
        now, before = self.conclusive[:2]
        if now.context_window and before.context_window and not is_near(now.context_window, before.context_window):
            return before
        return before if now.outcome != before.outcome else None

    @property
    def is_confirmed(self) -> bool:
        """Whether the last two conclusive runs found the same value."""
        before = value_of(self.conclusive[1]) if len(self.conclusive) > 1 else None
        return self.value is not None and before is not None and is_near(self.value, before)

    @property
    def in_force(self) -> int | None:
        """The setting as live traffic has it, in the terms of `value`."""
        if self.settings is None or self.scenario not in ADOPTED_SETTINGS:
            return None
        if self.scenario == CONTEXT:
            return self.settings.context_window
        if self.scenario == "system":
            return bool(self.settings.quirk("leading_system", "keep").value == "keep")
        return self.scenario not in self.settings.quirk("unsupported_content", ()).value

    @property
    def adopted_run(self) -> int | None:
        adopted = self.settings.profile.adopted_findings if self.settings else {}
        return adopted[self.scenario]["run"] if self.scenario in adopted else None

    @property
    def adoptable(self) -> bool:
        """Whether adopting it would change anything."""
        if self.settings is None or self.value is None:
            return False
        return self.in_force is None or not is_near(self.value, self.in_force)

    @property
    def proposal(self) -> str:
        return setting_in_words(self.scenario, self.value)

    @property
    def in_force_in_words(self) -> str:
        return setting_in_words(self.scenario, self.in_force)

    @property
    def conflict(self) -> str:
        """How the setting in force harms this target's requests, going by the evidence."""
        if not self.adoptable:
            return ""
        verb = "drops" if self.standing.outcome == Outcome.IGNORED else "rejects"
        if self.scenario != CONTEXT:
            return "" if self.value else f"It {verb} {_LACKS[self.scenario]}, but is still sent them."
        assert self.value
        if self.in_force and self.in_force > self.value:
            return f"It reads {self.value:,} tokens, but is taken to read {self.in_force:,}."
        return f"It cuts prompts at {self.value:,} tokens." if verb == "drops" and not self.in_force else ""


@dataclass(frozen=True)
class Capabilities:
    """One target's findings."""

    scenarios: dict[str, Capability]

    @property
    def first_row(self) -> ProbeResult:
        return next(iter(self.scenarios.values())).latest

    @property
    def target(self) -> str:
        return self.first_row.target

    @property
    def is_connected(self) -> bool:
        return any(each.settings for each in self.scenarios.values())

    @property
    def conflicts(self) -> list[str]:
        return [each.conflict for each in self.scenarios.values() if each.conflict]

    @property
    def open_questions(self) -> dict[str, list[str]]:
        """Each reason that the latest run gives for an inconclusive row, with its scenarios."""
        reasons = defaultdict(list)
        for name, each in self.scenarios.items():
            if each.latest.outcome == Outcome.INCONCLUSIVE:
                reasons[each.latest.notes].append(name)
        return dict(reasons)

    @property
    def changes(self) -> list[str]:
        return [
            f"{name} changed from {each.earlier.finding} to {each.latest.finding}."
            for name, each in self.scenarios.items()
            if each.earlier
        ]


def findings(run: ProbeRun | None = None) -> list[Capabilities]:
    """Each target as it stood after `run`, or as it stands today. Conflicts come first."""
    histories: dict[tuple[str, str, str], dict[str, list[ProbeResult]]] = defaultdict(lambda: defaultdict(list))
    for row in recent_rows(ProbeKind.CAPABILITIES, run).reverse():
        histories[row.target_key][row.scenario].append(row)
    in_force, found = InForce(), []
    for key, history in histories.items():
        settings = in_force.settings(*key)
        scenarios = {
            name: Capability(rows[0], [row for row in rows if row.outcome != Outcome.INCONCLUSIVE], settings)
            for name in NAMES
            if (rows := history[name]) and (run is None or rows[0].run_id == run.pk)
        }
        if scenarios:
            found.append(Capabilities(scenarios))
    return sorted(found, key=lambda one: (not one.conflicts, not one.is_connected, one.target))
