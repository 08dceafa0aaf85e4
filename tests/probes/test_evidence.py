"""The evidence must not mislead: stale findings, failed runs, notices, and runs that hang."""

from datetime import timedelta

import pytest
from django.utils import timezone

from evidence.models import ProbeRun, ProbeSchedule
from evidence.probes import runs
from evidence.probes.findings import needing_attention
from evidence.probes.merge.findings import findings
from evidence.probes.runner import carry_out
from providers.models import LearnedRepair, ModelProfile
from tests.probes.helpers import connect, obedient, roles, run_on
from tests.support.upstream import Error, Reply, Silence, Usage

pytestmark = pytest.mark.django_db

GRID, RUNS, SCHEDULES = (f"/admin/evidence/{name}/" for name in ("proberesult", "proberun", "probeschedule"))


@pytest.fixture(autouse=True)
def box(upstream):
    return connect(upstream, quirks={"merge_messages": False})


def notices():
    return [notice.text for notice in needing_attention()]


def rejecting(error, *shapes):
    return lambda request: error if roles(request) in shapes else obedient(request)


def test_an_old_run_cannot_be_adopted_against_a_newer_one(admin_client, upstream):
    old = run_on()
    upstream.enforce("gemma3")
    run_on()
    page = admin_client.get(f"{RUNS}{old.pk}/change/").text
    assert "Adopt:" not in page and "A later run has probed this target" in page
    assert "superseded" in admin_client.post(f"{GRID}{old.results.first().pk}/adopt/", follow=True).text
    assert not ModelProfile.objects.exists()


def test_throttled_runs_leave_adopt_in_place(admin_client, upstream):
    upstream.enforce("gemma3")
    strict = run_on()
    upstream.enforce(None)
    upstream.script(Error(429))
    run_on()
    assert f"{GRID}{strict.results.first().pk}/adopt/" in admin_client.get(GRID).text


def test_a_model_that_drops_messages_is_offered_merging_on(admin_client, upstream):
    upstream.script(lambda request: Reply(obedient(request), usage=Usage(input=40 if roles(request) == "ssu" else 60)))
    run_on()
    assert "Adopt: merging on" in admin_client.get(GRID).text


@pytest.mark.parametrize(
    ("model", "supports"),
    [
        (rejecting(Error(400, "Ungültige Folge."), "suu"), True),
        (rejecting(Error(500, "Ungültige Folge."), "ssu", "suu"), True),
        (rejecting(Error(400, "Your credit balance is too low."), "suu"), None),
    ],
)
def test_a_rejection_in_unfamiliar_words_is_read_from_the_pattern(upstream, model, supports):
    upstream.script(model)
    run_on()
    assert findings()[0].evidence.supports is supports


def test_a_run_with_no_answer_is_not_green_and_needs_attention_until_dismissed(admin_client, upstream):
    upstream.script(Error(401))
    run_on()
    failed = run_on()
    page = admin_client.get(f"{RUNS}{failed.pk}/change/").text
    assert "Missing answers" in page and "probe-run-finished" not in page
    upstream.script(obedient)
    run_on()
    assert notices() == [f"Probe run {failed.pk} and 1 before it: missing answers. No request was answered by box/m."]
    assert "Nothing needs attention" in admin_client.post(f"{RUNS}{failed.pk}/dismiss/", follow=True).text


def test_every_notice_shows_with_changes_first_and_late_system_among_them(admin_client, upstream):
    run_on()
    upstream.script(rejecting(Error(400, "Roles must alternate"), "susu"))
    run_on()
    for number in range(10):
        ProbeRun.objects.create(status="failed", message=f"Cause {number}.", finished_at=timezone.now())
    assert "late_system changed" in notices()[0]
    assert admin_client.get("/admin/").text.count(">Dismiss<") == 11


def test_a_learned_repair_counts_as_in_force(upstream):
    connection = connect(upstream, "vendor", "openai", "made-up")
    upstream.enforce("gemma3")
    run_on("vendor/m")
    assert notices()
    LearnedRepair.objects.create(connection=connection, model="m", repair={"quirk": "merge_messages", "value": True})
    assert (notices(), findings()[0].flag.source) == ([], "a learned repair")


def test_asking_twice_pays_for_one_run(admin_client):
    for targets in ("box/m", "llamacpp/m", "box/other"):
        admin_client.post(f"{RUNS}start/", {"targets": targets})
    assert [run.targets for run in ProbeRun.objects.all()] == [["box/other"], ["box/m"]]
    carry_out(ProbeRun.objects.last())
    admin_client.post(f"{RUNS}start/", {"targets": "box/m"})
    assert ProbeRun.objects.count() == 3


def test_the_api_says_that_a_run_died(admin_client):
    run = ProbeRun.objects.create(status="running", seen_at=timezone.now() - timedelta(minutes=1))
    assert admin_client.get(f"/api/runs/{run.pk}/").json()["status"] == "died"


def test_a_target_that_hangs_gets_only_its_control(upstream, settings):
    settings.PROBE_TIMEOUT_SECONDS = 0.2
    upstream.script(Silence())
    assert [row.requests for row in run_on().results.all()] == [1, 1, 0, 0, 0, 0, 0, 0]


def test_a_run_under_way_shows_its_progress_and_can_be_cancelled_mid_request(admin_client, upstream, monkeypatch):
    pages, heartbeat = [], runs.heartbeat
    run, waiting = runs.open_run("box/m", "ann"), runs.open_run("box/m", "bob")

    def look_and_cancel(running):
        if len(upstream.requests) == 4:
            pages.extend(admin_client.get(f"{RUNS}{each.pk}/change/").text for each in (run, waiting))
            admin_client.post(f"{RUNS}{run.pk}/cancel/")
        return heartbeat(running)

    monkeypatch.setattr(runs, "HEARTBEAT_SECONDS", 0.05)
    monkeypatch.setattr(runs, "heartbeat", look_and_cancel)
    upstream.script(obedient, obedient, obedient, Silence())
    carry_out(run)
    assert "3 of 8 steps done" in pages[0] and "Waiting for box/m: multi_system merge_system_user" in pages[0]
    assert "Inconclusive" not in pages[0] and f"run {run.pk}</a> is under way" in pages[1]
    assert [admin_client.post(f"/api/runs/{waiting.pk}/cancel/").status_code for _ in "12"] == [200, 409]
    carry_out(waiting)
    assert (run.status, waiting.status, run.results.count(), len(upstream.requests)) == ("cancelled", "cancelled", 3, 4)


@pytest.mark.parametrize(
    ("target", "cause"),
    [("groq/m", "no connection"), ("bx/m", "Did you mean"), ("mine/m", "custom"), ("other/m", "Chat Completions only")],
)
def test_the_schedule_form_refuses_a_target_that_cannot_be_probed(admin_client, upstream, target, cause):
    connect(upstream, "mine", "custom")
    connect(upstream, "other", protocol="messages")
    form = {"name": "n", "kind": "merge", "targets": target, "cron": "@daily", "max_cost_usd": 1, "adopt": "manual"}
    assert cause in admin_client.post(f"{SCHEDULES}add/", form).text
    assert not ProbeSchedule.objects.exists()


def test_many_targets_are_paged_and_can_be_searched(admin_client):
    run = run_on(",".join(f"box/m{number}" for number in range(11)))
    for url in (GRID, f"{RUNS}{run.pk}/change/"):
        assert [len(admin_client.get(url + query).context["targets"]) for query in ("", "?page=2", "?q=M1")] == [
            10,
            1,
            2,
        ]
