"""Carries out a run, for the command and the worker alike."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from itertools import product
from typing import Any, TypeVar

from django.conf import settings

from evidence.models import ProbeResult, ProbeRun
from evidence.probes import runs
from evidence.probes.commit import running_commit
from evidence.probes.outcomes import observed
from evidence.probes.scenarios import SCENARIOS
from evidence.probes.sending import NotSetUp, ask, check_model_is_present, set_up
from evidence.probes.target_list import Refused
from evidence.probes.targets import ProbeTarget, resolve
from providers.upstream import Upstream

T = TypeVar("T")
Progress = Callable[[str], object]
Status = ProbeRun.Status
Outcome = ProbeResult.Outcome
Variant = ProbeResult.Variant

_UNKNOWN_COMMIT = (
    "The commit of the running code is unknown, and evidence must name it. Nothing was sent. "
    "Run Turnout from a git checkout, or from a package that was built from one."
)


class _TakenForDead(Exception):
    """This process stalled for so long that its run was marked as dead."""


def carry_out(run: ProbeRun, progress: Progress = lambda line: None) -> None:
    """Waits for other runs, then carries out a queued run. Afterwards `run.status` says how it went."""
    if run.status != Status.QUEUED:
        return
    try:
        if not settings.RUN_LIVE_PROBES:  # whoever queued it may have other settings
            runs.close(run, Status.SKIPPED, runs.HOW_TO_OPT_IN)
        elif _take_turn(run, progress):
            runs.close(run, *_probe_all(run, progress))
    except Refused as refusal:
        runs.close(run, Status.REFUSED, str(refusal))
    except _TakenForDead:
        pass
    except BaseException as error:
        runs.close(run, Status.FAILED, f"It was stopped by {type(error).__name__}.")
        raise


def _take_turn(run: ProbeRun, progress: Progress) -> bool:
    told = False
    while True:
        try:
            return runs.claim(run)
        except runs.Busy:
            if not told:
                progress("Waiting for another run to end.")
                told = True
            time.sleep(0.5)


def _probe_all(run: ProbeRun, progress: Progress) -> tuple[Status, str]:
    targets = resolve(run.targets)
    commit = running_commit()
    if commit is None:
        return Status.FAILED, _UNKNOWN_COMMIT
    run.commit = commit
    run.save(update_fields=["commit"])
    problems = []
    for target in targets:
        if not target.speaks_chat:
            _record_unsent(run, target, Outcome.NOT_APPLICABLE, "the probe covers Chat Completions only", progress)
            continue
        try:
            upstream = set_up(target)
            if target.provider.id == "dmr":
                _while_alive(run, check_model_is_present(upstream))
        except NotSetUp as problem:
            _record_unsent(run, target, Outcome.SETUP_ERROR, str(problem), progress)
            problems.append(f"{target} could not be set up: {problem}.")
        else:
            _probe(run, target, upstream, progress)
    return Status.FAILED if problems else Status.FINISHED, " ".join(problems)


def _probe(run: ProbeRun, target: ProbeTarget, upstream: Upstream, progress: Progress) -> None:
    for scenario, variant in product(SCENARIOS, Variant):
        sent = _while_alive(run, ask(upstream, scenario, merged=variant == Variant.MERGE))
        result = _record(run, target, scenario=scenario.name, variant=variant, **observed(sent, scenario))
        progress(f"{result}: {result.outcome}")


def _record_unsent(run: ProbeRun, target: ProbeTarget, outcome: Outcome, why: str, progress: Progress) -> None:
    for scenario, variant in product(SCENARIOS, Variant):
        _record(run, target, scenario=scenario.name, variant=variant, outcome=outcome, notes=why)
    progress(f"{target}: {outcome} ({why})")


def _record(run: ProbeRun, target: ProbeTarget, **fields: Any) -> ProbeResult:
    return run.results.create(
        commit=run.commit,
        provider=target.provider.id,
        connection=target.connection.name if target.connection else "",
        model=target.model,
        api_path=target.api_path,
        **fields,
    )


def _while_alive(run: ProbeRun, request: Coroutine[Any, Any, T]) -> T:
    """Runs a request, with heartbeats. The event loop pauses for each, since the ORM may not run inside one."""
    with asyncio.Runner() as runner:
        task = runner.get_loop().create_task(request)
        while runs.heartbeat(run):
            runner.run(asyncio.wait([task], timeout=runs.HEARTBEAT_SECONDS))
            if task.done():
                return task.result()
    raise _TakenForDead
