"""A run's life in the database. Each step is a conditional UPDATE, so any number of processes may attempt it."""

import logging
from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import IntegrityError, transaction
from django.db.models import Q
from django.utils import timezone
from django.utils.module_loading import import_string
from kombu.exceptions import KombuError

from evidence.models import ProbeKind, ProbeRun, ProbeSchedule
from evidence.models.probes import DEFAULT_MAX_COST_USD
from evidence.probes.cron import next_due
from evidence.probes.target_list import Refused
from evidence.probes.targets import resolve
from providers.models import Revision

Status = ProbeRun.Status
logger = logging.getLogger(__name__)

HOW_TO_OPT_IN = (
    "Nothing was sent. Probes send real requests, which may cost money: to allow them, set TURNOUT_RUN_LIVE_PROBES=1."
)
COMMAND = "command"  # as `started_by`
_WHAT_WAS_ASKED = ("kind", "targets", "started_by", "schedule", "max_cost_usd", "adopt")
HEARTBEAT_SECONDS = 1
DEAD_AFTER = timedelta(seconds=30)
LOST_AFTER = timedelta(hours=6)
CLOCK_SKEW = timedelta(seconds=10)  # how far a worker's clock may lag a beat's


def open_run(
    targets: str | Iterable[str], started_by: str, schedule: ProbeSchedule | None = None, **options: Any
) -> ProbeRun:
    """Records a run: queued, or else skipped or refused, with the reason in its `message`."""
    run = _new_run(targets, started_by, schedule, **options)
    run.save()
    return run


def _new_run(
    targets: str | Iterable[str],
    started_by: str,
    schedule: ProbeSchedule | None,
    kind: str = ProbeKind.MERGE,
    max_cost_usd: float | None = None,
) -> ProbeRun:
    """Builds a run. If a schedule is given, the run takes its kind and cost limit."""
    listed = [targets] if isinstance(targets, str) else list(targets)
    run = ProbeRun(targets=listed, started_by=started_by, kind=kind)
    if schedule:
        run.schedule, run.kind, run.adopt = schedule.name, schedule.kind, schedule.adopt
        max_cost_usd = schedule.max_cost_usd
    if run.kind == ProbeKind.CAPABILITIES:
        run.max_cost_usd = DEFAULT_MAX_COST_USD if max_cost_usd is None else max_cost_usd
    if not settings.RUN_LIVE_PROBES:
        run.status, run.message = Status.SKIPPED, HOW_TO_OPT_IN
    else:
        try:
            run.targets = [str(target) for target in resolve(listed, run.kind)]
        except Refused as refusal:
            run.status, run.message = Status.REFUSED, str(refusal)
    run.finished_at = None if run.status == Status.QUEUED else timezone.now()
    return run


def queue_run(
    targets: str | Iterable[str], started_by: str, schedule: ProbeSchedule | None = None, **options: Any
) -> ProbeRun:
    """As `open_run`, and hands a queued run to a worker. If the broker is down, the run has failed.

    A user who asks again for a run that has not ended, as by a double click, gets that run and pays once.
    """
    run = _new_run(targets, started_by, schedule, **options)
    same = {name: getattr(run, name) for name in _WHAT_WAS_ASKED}
    mark_dead_runs()
    with Revision.exclusive_edit():
        earlier = ProbeRun.objects.filter(**same, finished_at=None, cancelled_by="").first()
        if earlier and run.status == Status.QUEUED:
            run = earlier
        else:
            run.save()
    if run.status == Status.QUEUED:
        transaction.on_commit(lambda: _publish(run))
    return run


def publish_queued_runs() -> None:
    """Hands over again the runs that a worker may have held when it stopped. A command carries out its own."""
    for run in ProbeRun.objects.filter(status=Status.QUEUED).exclude(started_by=COMMAND).reverse():
        _publish(run)


def _publish(run: ProbeRun) -> None:
    try:
        import_string(settings.TASK_APP).send_task("evidence.tasks.run_probe", [run.pk], retry=False)
    except (KombuError, OSError) as error:
        logger.warning("Probe run %s could not be queued: %s", run.pk, error)
        close(run, Status.FAILED, "The task queue cannot be reached. Nothing was sent.")


def open_due_run(schedule_id: int) -> ProbeRun | None:
    """Records a run for a schedule. Returns None if it is not due, as when another beat got there first."""
    schedule, now = ProbeSchedule.objects.filter(pk=schedule_id, enabled=True).first(), timezone.now()
    if schedule is None:
        return None
    if schedule.covered_until and next_due(schedule.cron, schedule.covered_until) > now + CLOCK_SKEW:
        return None
    with transaction.atomic():
        unclaimed = ProbeSchedule.objects.filter(pk=schedule_id, covered_until=schedule.covered_until)
        if not unclaimed.update(covered_until=now + CLOCK_SKEW):
            return None
        return open_run(schedule.targets, "schedule", schedule)


class Busy(Exception):
    """Another run is under way."""


def claim(run: ProbeRun) -> bool:
    """Starts a queued run. False if it was started before, so that a redelivered task sends nothing."""
    mark_dead_runs()
    try:
        with transaction.atomic():  # the table allows one running row
            return _move(run, Status.QUEUED, status=Status.RUNNING, seen_at=timezone.now())
    except IntegrityError:
        raise Busy from None


def heartbeat(run: ProbeRun) -> bool:
    """Marks the run as alive. Returns False if it must stop, having been cancelled or taken for dead."""
    return _move(run, Status.RUNNING, seen_at=timezone.now()) and not run.cancelled_by


def report_step(run: ProbeRun, step: str) -> None:
    _move(run, Status.RUNNING, step=step)


def cancel(run: ProbeRun, user: str) -> bool:
    """Ends a queued run, or tells a running one to stop at its next heartbeat. False if it has ended already."""
    ended = {"status": Status.CANCELLED, "message": f"{user} cancelled it.", "finished_at": timezone.now()}
    return _move(run, Status.QUEUED, cancelled_by=user, **ended) or _move(run, Status.RUNNING, cancelled_by=user)


def close(run: ProbeRun, status: Status, message: str = "") -> None:
    """Ends a run with this status, unless another process has changed its status meanwhile."""
    _move(run, run.status, status=status, message=message, step="", finished_at=timezone.now())


def mark_dead_runs() -> None:
    now = timezone.now()
    silent = Q(status=Status.RUNNING, seen_at__lt=now - DEAD_AFTER)
    lost = Q(status=Status.QUEUED, seen_at__lt=now - LOST_AFTER)
    for run in ProbeRun.objects.filter(silent | lost):
        message = "Its process stopped midway." if run.status == Status.RUNNING else "No worker took it up."
        unchanged = ProbeRun.objects.filter(pk=run.pk, seen_at=run.seen_at, status=run.status)
        unchanged.update(status=Status.DIED, message=message, step="", finished_at=now)


def _move(run: ProbeRun, expected: str, **changes: object) -> bool:
    moved = ProbeRun.objects.filter(pk=run.pk, status=expected).update(**changes)
    run.refresh_from_db()
    return bool(moved)
