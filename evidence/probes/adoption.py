"""Adopts and withdraws findings, the only way in which probes change routing.

Each function returns sentences that say what it did.
"""

from copy import copy
from dataclasses import replace
from typing import Any

from django.db import transaction

from evidence.models import LastAdoption, ProbeKind, ProbeResult, ProbeRun
from evidence.probes.capabilities import findings as capabilities
from evidence.probes.merge import findings as merge
from evidence.probes.merge.readings import evidence_in
from providers.models import Connection, ModelProfile

MERGE = "merge"  # stands where a capability has its scenario's name


class CannotAdopt(Exception):
    pass


@transaction.atomic
def adopt(row: ProbeResult) -> tuple[ModelProfile, str]:
    """Adopts the finding that a row belongs to, unless a later run has superseded it."""
    connection = Connection.objects.filter(name=row.connection, provider=row.provider).first()
    if connection is None:
        raise CannotAdopt(f"The connection {row.connection} that was probed no longer exists.")
    if row.run.status == ProbeRun.Status.RUNNING:
        raise CannotAdopt(f"Run {row.run_id} is still under way.")
    if row.kind == ProbeKind.MERGE:
        return _adopt_merging(connection, row)
    if capabilities.value_of(row) is None:
        raise CannotAdopt(f"Run {row.run_id} found nothing to adopt for {row.scenario} on {row.target}.")
    current = next(one for one in capabilities.findings() if one.first_row.target_key == row.target_key)
    capability = current.scenarios.get(row.scenario)
    if capability is None or capability.standing != row:
        raise _superseded(row)
    return _adopt_capability(connection, capability)


@transaction.atomic
def adopt_confirmed(run: ProbeRun) -> list[str]:
    """Adopts each finding of a run that the run before it made too, unless the operator has decided otherwise."""
    done = []
    for target in capabilities.findings(run):
        for each in target.scenarios.values():
            if not (each.settings and each.standing is each.latest and each.is_confirmed and each.adoptable):
                continue
            limit, value, in_force = _limit_without_adoptions(each), each.value or 0, each.in_force or 0
            if limit is None or value <= max(limit, in_force):
                if not _was_withdrawn(each):
                    _adopt_capability(each.settings.connection, each)
                    done.append(f"{target.target}: adopted automatically: {each.proposal}.")
            elif in_force < limit:  # the override is too strict now, but that limit is not ours to lift
                done.append(withdraw_at(each.standing)[1])
                LastAdoption.objects.filter(**_place(each)).delete()
    return done


def adoptions(profile: ModelProfile) -> dict[str, tuple[str, int | None]]:
    """Each override that a model has, in words and with its run, under the name by which it is withdrawn."""
    found: dict[str, tuple[str, int | None]] = {}
    if profile.adopted_merge is not None:
        found[MERGE] = (f"merging {'on' if profile.adopted_merge else 'off'}", profile.adopted_run)
    for scenario, adopted in profile.adopted_findings.items():
        found[scenario] = (capabilities.setting_in_words(scenario, adopted["value"]), adopted["run"])
    return found


def withdraw(profile: ModelProfile, name: str) -> str:
    """Removes one of a profile's `adoptions`. Returns "" if it has none of that name."""
    if (adopted := adoptions(profile).get(name)) is None:
        return ""
    if name == MERGE:
        profile.adopted_merge = profile.adopted_run = None
    profile.adopted_findings.pop(name, None)
    profile.save(update_fields=["adopted_merge", "adopted_run", "adopted_findings"])
    return f"Withdrew the override that {profile} had from probe run {adopted[1]} ({adopted[0]})."


def withdraw_at(row: ProbeResult) -> tuple[ModelProfile | None, str]:
    """Removes the override for a row's target and scenario, whichever run it came from."""
    profile = ModelProfile.objects.filter(connection__name=row.connection, name=row.model).first()
    return profile, withdraw(profile, MERGE if row.kind == ProbeKind.MERGE else row.scenario) if profile else ""


def _limit_without_adoptions(capability: capabilities.Capability) -> int | None:
    """The setting as the operator or the catalog has it."""
    assert capability.settings
    profile = copy(capability.settings.profile)
    profile.adopted_findings = {}
    return replace(capability, settings=replace(capability.settings, profile=profile)).in_force


def _was_withdrawn(capability: capabilities.Capability) -> bool:
    """Whether this same finding was adopted before, and the operator has since withdrawn or overruled it."""
    last = LastAdoption.objects.filter(**_place(capability)).first()
    return last is not None and capabilities.is_near(last.value, capability.value or 0)


def _place(capability: capabilities.Capability) -> dict[str, Any]:
    assert capability.settings
    row = capability.standing
    return {"connection": capability.settings.connection, "model": row.model, "scenario": row.scenario}


def _adopt_merging(connection: Connection, row: ProbeResult) -> tuple[ModelProfile, str]:
    rows = row.run.results.filter(provider=row.provider, connection=row.connection, model=row.model)
    supports = next(evidence_in(rows)).supports
    if supports is None:
        raise CannotAdopt(f"Run {row.run_id} does not settle whether {row.target} needs merging.")
    basis = next(one.basis for one in merge.findings() if one.first_row.target_key == row.target_key)
    if basis is None or basis.supports != supports:
        raise _superseded(row)
    adopted = {"adopted_merge": supports, "adopted_run": row.run_id}
    profile = ModelProfile.objects.update_or_create(connection=connection, name=row.model, defaults=adopted)[0]
    return profile, f"Adopted probe run {row.run_id}: merging is {'on' if supports else 'off'} for {profile}."


def _adopt_capability(connection: Connection, capability: capabilities.Capability) -> tuple[ModelProfile, str]:
    row = capability.standing
    profile = ModelProfile.objects.select_for_update().get_or_create(connection=connection, name=row.model)[0]
    profile.adopted_findings[row.scenario] = {"value": capability.value, "run": row.run_id}
    profile.save(update_fields=["adopted_findings"])
    LastAdoption.objects.update_or_create({"value": capability.value}, **_place(capability))
    return profile, f"Adopted probe run {row.run_id} for {profile}: {capability.proposal}."


def _superseded(row: ProbeResult) -> CannotAdopt:
    return CannotAdopt(f"A later run has superseded what run {row.run_id} found for {row.target}.")
