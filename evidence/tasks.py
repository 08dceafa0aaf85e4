"""What the Celery worker does. Only the worker imports this; others queue a run with `probes.runs.queue_run`."""

# Celery's decorators have no types.
# mypy: disable-error-code="untyped-decorator"

from celery import shared_task, signals

from evidence.log.pruning import prune
from evidence.models import ProbeRun
from evidence.probes import runs
from evidence.probes.commit import running_commit


@signals.worker_init.connect
def note_commit(**_: object) -> None:
    running_commit()


@shared_task
def run_schedule(schedule_id: int) -> None:
    if run := runs.open_due_run(schedule_id):
        run_probe(run.pk)


@shared_task
def run_probe(run_id: int) -> None:
    # Imported late: most workers never probe, and need no HTTP client in memory.
    from evidence.probes.runner import carry_out

    if run := ProbeRun.objects.filter(pk=run_id).first():
        carry_out(run)


@shared_task
def housekeeping() -> None:
    runs.mark_dead_runs()
    prune()
