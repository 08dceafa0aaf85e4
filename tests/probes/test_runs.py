from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone
from kombu.exceptions import OperationalError

from evidence.models import ProbeRun
from evidence.probes import runs
from evidence.probes.findings import needing_attention
from evidence.probes.runner import carry_out
from evidence.tasks import housekeeping, run_probe
from tests.probes.helpers import connect, run_on
from tests.support.upstream import Reply

pytestmark = pytest.mark.django_db


def long_ago():
    return timezone.now() - timedelta(days=1)


def test_a_redelivered_task_sends_nothing_again(upstream):
    connect(upstream)
    run = runs.open_run("box/m", "ann")
    run_probe(run.pk)
    run_probe(run.pk)
    carry_out(run)  # still queued, as far as this copy knows
    assert (run.status, len(upstream.requests)) == ("finished", 8)


def test_a_task_redelivered_in_the_middle_of_its_run_leaves_it_running(upstream):
    connect(upstream)
    run = runs.open_run("box/m", "ann")
    carry_out(run, lambda line: run_probe(run.pk))
    assert (run.status, len(upstream.requests)) == ("finished", 8)


@pytest.mark.django_db(transaction=True)
def test_runs_take_turns_and_requests_never_overlap(upstream):
    def work(run):
        run_probe(run.pk)
        connection.close()

    connect(upstream)
    upstream.script(Reply("a", wait=0.01))
    with ThreadPoolExecutor(3) as workers:
        list(workers.map(work, [runs.open_run(f"box/{model}", "ann") for model in "abc"]))
    order = "".join(request.model for request in upstream.requests)
    assert sorted(order[start : start + 8] for start in (0, 8, 16)) == ["a" * 8, "b" * 8, "c" * 8]
    assert upstream.peak_in_flight == 1


def test_a_run_whose_worker_died_is_marked_blocks_nothing_and_is_not_resumed(upstream):
    connect(upstream)
    dead = ProbeRun.objects.create(status="running", targets=["box/dead"], seen_at=long_ago())
    assert run_on().status == "finished"
    run_probe(dead.pk)
    assert ProbeRun.objects.get(pk=dead.pk).status == "died"
    assert {request.model for request in upstream.requests} == {"m"}


def test_a_run_that_was_taken_for_dead_sends_no_more(upstream):
    def stall(line):
        ProbeRun.objects.update(seen_at=long_ago())
        runs.mark_dead_runs()

    connect(upstream)
    run = runs.open_run("box/m", "ann")
    carry_out(run, stall)
    assert (run.status, len(upstream.requests)) == ("died", 1)


def test_a_slow_request_keeps_its_run_alive(upstream, monkeypatch):
    beats, heartbeat = [], runs.heartbeat
    monkeypatch.setattr(runs, "HEARTBEAT_SECONDS", 0.01)
    monkeypatch.setattr(runs, "heartbeat", lambda run: beats.append(upstream.in_flight) or heartbeat(run))
    connect(upstream)
    upstream.script(Reply("a", wait=0.3), "a")
    assert run_on().status == "finished"
    assert 1 in beats


def test_an_interrupted_run_fails_at_once_and_keeps_its_rows(upstream):
    def interrupt(line):
        raise KeyboardInterrupt

    connect(upstream)
    run = runs.open_run("box/m", "ann")
    with pytest.raises(KeyboardInterrupt):
        carry_out(run, interrupt)
    assert (run.status, run.results.count()) == ("failed", 1)


def test_a_run_that_no_worker_takes_is_given_up_and_reported():
    run = ProbeRun.objects.create(targets=["box/m"], seen_at=long_ago())
    housekeeping()
    assert ProbeRun.objects.get().status == "died"
    assert [notice.text for notice in needing_attention()] == [
        f"Probe run {run.pk}: worker died. No worker took it up."
    ]


def test_a_broker_that_is_down_fails_the_run(upstream, monkeypatch, django_capture_on_commit_callbacks):
    def refuse(*arguments, **options):
        raise OperationalError("Connection refused")

    monkeypatch.setattr("gateway.celery.app.send_task", refuse)
    connect(upstream)
    with django_capture_on_commit_callbacks(execute=True):
        run = runs.queue_run("box/m", "ann")
    assert (run.status, run.message) == ("failed", "The task queue cannot be reached. Nothing was sent.")
