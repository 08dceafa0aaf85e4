from datetime import UTC, datetime, timedelta

import pytest
from django.core.exceptions import ValidationError
from django.utils import timezone
from django_celery_beat.models import PeriodicTask

from evidence.models import ProbeRun, ProbeSchedule
from evidence.probes.cron import next_due
from evidence.tasks import run_schedule
from tests.probes.helpers import connect

pytestmark = pytest.mark.django_db

SATURDAY = datetime(2022, 1, 1, 12, tzinfo=UTC)


def nightly(**fields):
    return ProbeSchedule(**{"name": "nightly", "targets": ["box/m"], "cron": "0 3 * * *"} | fields)


@pytest.mark.parametrize(
    ("line", "due"),
    [
        (" 0  3 * * *\n", "Sun 02 03:00"),
        ("*/15 * * * *", "Sat 01 12:15"),
        ("0 3 * * 7", "Sun 02 03:00"),
        ("0 3 * * MON-fri", "Mon 03 03:00"),
        ("30 1 15 jan *", "Sat 15 01:30"),
        ("@weekly", "Sun 02 00:00"),
    ],
)
def test_cron_lines_mean_what_they_do_to_cron(line, due):
    assert f"{next_due(line, SATURDAY):%a %d %H:%M}" == due


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("cron", "0 3 * *", "five fields"),
        ("cron", "61 3 * * *", "61"),
        ("cron", "*/0 * * * *", "zero"),
        ("cron", "0 0 30 2 *", "never occurs"),
        ("cron", "0 0 1 * mon", "not both"),
        ("targets", [], "No targets"),
        ("targets", "box/m", "a list"),
        ("targets", [1], "a list"),
        ("targets", ["box/*"], "wildcard"),
        ("targets", ["custom/m"], "built-in"),
    ],
)
def test_a_bad_schedule_is_refused_with_the_cause(field, value, cause):
    with pytest.raises(ValidationError) as refusal:
        nightly(**{field: value}).full_clean()
    assert list(refusal.value.message_dict) == [field]
    assert cause in refusal.value.message_dict[field][0]


def test_beats_entry_follows_the_schedule():
    schedule = nightly()
    schedule.save()
    schedule.name, schedule.cron, schedule.enabled = "renamed", "5 4 * * *", False
    schedule.save()
    entry = PeriodicTask.objects.get()
    assert (entry.schedule.minute, entry.schedule.hour, entry.enabled) == ({5}, {4}, False)
    ProbeSchedule.objects.all().delete()
    assert not PeriodicTask.objects.exists()


def test_a_due_schedule_runs_once_however_often_it_is_announced(upstream):
    connect(upstream)
    (schedule := nightly()).save()
    run_schedule(schedule.pk)
    run_schedule(schedule.pk)
    run = ProbeRun.objects.get()
    assert (run.status, run.schedule, len(upstream.requests)) == ("finished", "nightly", 8)


def test_a_worker_whose_clock_lags_runs_it_once_too(upstream, monkeypatch):
    connect(upstream)
    (schedule := nightly(covered_until=SATURDAY)).save()
    for lag in (5, -5):
        now = next_due(schedule.cron, SATURDAY) - timedelta(seconds=lag)
        monkeypatch.setattr(timezone, "now", lambda now=now: now)
        run_schedule(schedule.pk)
        assert ProbeRun.objects.count() == 1


def test_a_schedule_that_was_disabled_or_deleted_meanwhile_does_not_run():
    (schedule := nightly(covered_until=SATURDAY, enabled=False)).save()
    run_schedule(schedule.pk)
    run_schedule(schedule.pk + 1)
    assert not ProbeRun.objects.exists()
