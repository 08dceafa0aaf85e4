"""Real Celery workers, each with its own beat, on this test's database."""

import contextlib
import re
import shutil
import signal
import sys
from datetime import timedelta

import pytest
from django.conf import settings
from django.db import connection
from django.utils import timezone
from django_celery_beat.models import PeriodicTask

from evidence.models import ProbeRun, ProbeSchedule
from evidence.probes import runs
from evidence.probes.commit import running_commit
from gateway.celery import app
from tests.probes.helpers import KEY, connect, outcomes
from tests.support.process import ROOT, GatewayProcess, Server
from tests.support.services import Redis
from tests.support.upstream import Silence, wait_until

pytestmark = [
    pytest.mark.django_db(transaction=True),
    pytest.mark.skipif(running_commit() is None, reason="a probe needs a git checkout"),
]
PATIENCE = 60


def node_env():
    return {"TURNOUT_SECRET_KEY": settings.SECRET_KEY, "TURNOUT_RUN_LIVE_PROBES": "1"}


class Worker(Server):
    STOP_SIGNAL = signal.SIGKILL  # a warm shutdown takes seconds

    def __init__(self, home, **env):
        super().__init__(home)
        self.env |= {"PYTHONPATH": str(ROOT), "TURNOUT_HOME": str(home)} | node_env() | env

    def command(self):
        options = ["-B", "--pool", "threads", "-c", "4", "--without-heartbeat", "--without-mingle", "--without-gossip"]
        return [sys.executable, "-m", "celery", "-A", "gateway.celery", "worker", *options]

    def is_ready(self):
        return "[queues]" in self.output


@pytest.fixture
def home(tmp_path):
    """Shares the database and the broker's folder with this process."""
    shutil.rmtree(settings.BROKER_FOLDER, ignore_errors=True)
    settings.BROKER_FOLDER.mkdir()
    (tmp_path / "broker").symlink_to(settings.BROKER_FOLDER)
    (tmp_path / "turnout.sqlite3").symlink_to(connection.settings_dict["NAME"])
    return tmp_path


def overdue_schedule():
    past = timezone.now() - timedelta(days=400)
    schedule = ProbeSchedule.objects.create(name="yearly", targets=["box/m"], cron="@yearly")
    PeriodicTask.objects.update(last_run_at=past)
    return schedule


def finished(count):
    return wait_until(lambda: ProbeRun.objects.filter(status="finished").count() == count, PATIENCE)


def test_serve_runs_a_schedule_and_run_now_through_the_filesystem_broker(home, upstream, admin_client):
    connect(upstream, api_key=KEY)
    schedule = overdue_schedule()
    with GatewayProcess(home, env=node_env(), worker=True):
        finished(1)
        admin_client.post(f"/admin/evidence/probeschedule/{schedule.pk}/run/")
        finished(2)
    assert [run.started_by for run in ProbeRun.objects.all()] == ["admin", "schedule"]
    assert re.fullmatch(r"[0-9a-f]{40}(-dirty)?", ProbeRun.objects.first().commit)
    assert [request.key for request in upstream.requests] == [KEY] * 16
    assert PeriodicTask.objects.filter(task="evidence.tasks.housekeeping").exists()


def test_runs_that_hang_hold_up_no_other_task_and_the_queue_outlasts_a_restart(home, upstream):
    connect(upstream)
    upstream.script(Silence(), model="slow")
    *slow, quick = [runs.open_run(f"box/{model}", "ann") for model in ["slow"] * 5 + ["m"]]  # none is in the broker
    with GatewayProcess(home, env=node_env(), worker=True):
        wait_until(lambda: upstream.requests, PATIENCE)
        refused = ProbeSchedule.objects.create(name="other", targets=["absent/m"], cron="@yearly")
        app.send_task("evidence.tasks.run_schedule", [refused.pk])
        wait_until(lambda: ProbeRun.objects.filter(status="refused").exists(), PATIENCE)
        for run in slow:
            runs.cancel(run, "ann")
        finished(1)
    assert ProbeRun.objects.get(status="finished") == quick


def test_a_schedule_fires_once_through_redis_with_two_beats(home, upstream):
    connect(upstream)
    overdue_schedule()
    with Redis() as redis, redis.client() as broker, contextlib.ExitStack() as workers:
        workers.enter_context(Worker(home, REDIS_URL=redis.url))
        finished(1)
        # What a second beat sees if it reads the entry before the first has written to it.
        entry = PeriodicTask.objects.filter(task="evidence.tasks.run_schedule")
        wait_until(lambda: entry.get().total_run_count == 1, PATIENCE)
        entry.update(last_run_at=timezone.now() - timedelta(days=400))
        workers.enter_context(Worker(home, REDIS_URL=redis.url))
        wait_until(lambda: entry.get().total_run_count >= 2, PATIENCE)
        wait_until(lambda: not broker.exists("turnout", "unacked"), PATIENCE)
    assert (ProbeRun.objects.count(), outcomes(), len(upstream.requests)) == (1, {"accepted"}, 8)
    assert not list(settings.BROKER_FOLDER.iterdir())
