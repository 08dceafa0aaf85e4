import asyncio

import httpx
import pytest
from django.core.management import CommandError

from evidence.models import ProbeResult, ProbeRun, ProbeSchedule
from evidence.probes.runs import open_run, queue_run
from evidence.probes.transport import BudgetedTransport
from evidence.tasks import run_probe, run_schedule
from providers.models import Cooldown, Lockout, ModelProfile, Revision
from tests.probes.helpers import KEY, connect, outcomes, probe, roles, run_on
from tests.support.upstream import Error, Reset, dead_url

pytestmark = pytest.mark.django_db


@pytest.mark.usefixtures("untouched")
class TestNothingIsDecryptedOrSent:
    @pytest.fixture(autouse=True)
    def stored_credential(self, upstream):
        connect(upstream, api_key=KEY)

    def test_without_the_opt_in_the_command_says_how_to_give_it(self, settings):
        settings.RUN_LIVE_PROBES = False
        assert "TURNOUT_RUN_LIVE_PROBES=1" in probe("--targets", "box/m")

    def test_without_the_opt_in_nothing_is_queued(self, settings, django_capture_on_commit_callbacks):
        settings.RUN_LIVE_PROBES = False
        with django_capture_on_commit_callbacks() as publications:
            assert queue_run(["box/m"], "ann").status == "skipped"
        assert not publications

    def test_a_worker_needs_the_opt_in_too(self, settings):
        run = open_run(["box/m"], "ann")
        settings.RUN_LIVE_PROBES = False
        run_probe(run.pk)
        assert ProbeRun.objects.get().status == "skipped"

    def test_without_the_opt_in_a_due_schedule_is_skipped(self, settings):
        settings.RUN_LIVE_PROBES = False
        run_schedule(ProbeSchedule.objects.create(name="nightly", targets=["box/m"], cron="@daily").pk)
        assert ProbeRun.objects.get().status == "skipped"

    @pytest.mark.parametrize("arguments", [(), ("--targets", ""), ("--targets", " , ")])
    def test_without_targets_the_command_refuses(self, arguments):
        with pytest.raises(CommandError, match="No targets"):
            probe(*arguments)

    def test_only_the_command_reads_targets_from_the_environment(self, settings):
        settings.PROBE_TARGETS = "box/m"
        assert queue_run([], "ann").status == "refused"

    @pytest.mark.parametrize("targets", [[], ["box/*"]])
    def test_a_worker_checks_the_targets_again(self, targets):
        run_probe(ProbeRun.objects.create(targets=targets).pk)
        assert ProbeRun.objects.get().status == "refused"

    @pytest.mark.parametrize(
        ("target", "cause"),
        [
            ("box/*", "wildcard"),
            ("*/m", "wildcard"),
            ("box/m?", "wildcard"),
            ("custom/m", "built-in"),
            ("mine/m", "mine is a custom connection"),
            ("lamacpp/m", "Did you mean 'llamacpp'"),
            ("box", "provider/model"),
            ("box/", "provider/model"),
            ("box/\x00", "printable"),
            ("groq/m", "several connections. Name one of one/m, two/m"),
        ],
    )
    def test_one_bad_target_refuses_the_whole_list(self, upstream, target, cause):
        for name, provider in (("mine", "custom"), ("one", "groq"), ("two", "groq")):
            connect(upstream, name, provider, KEY)
        with pytest.raises(CommandError, match=cause):
            run_on(f"box/m,{target}")
        assert ProbeRun.objects.get().status == "refused"

    @pytest.mark.parametrize("target", ["other/m", "anthropic/m"])
    def test_another_protocol_is_not_applicable(self, upstream, target):
        connect(upstream, "other", "openai", KEY, protocol="responses")
        run = run_on(target)
        assert (run.status, outcomes(run), run.results.count()) == ("finished", {"not_applicable"}, 8)

    def test_an_unknown_commit_fails_the_run(self, monkeypatch):
        monkeypatch.setattr("evidence.probes.runner.running_commit", lambda: None)
        with pytest.raises(CommandError, match="commit of the running code is unknown"):
            run_on()
        assert ProbeRun.objects.get().status == "failed"

    def test_a_report_that_cannot_be_written_is_found_out_first(self, tmp_path):
        with pytest.raises(CommandError, match="cannot be written"):
            probe("--targets", "box/m", "--report", str(tmp_path))


@pytest.mark.parametrize(
    ("target", "cause"), [("groq/m", "no connection"), ("bare/m", "no credential"), ("off/m", "disabled")]
)
def test_a_target_that_cannot_be_set_up_fails_the_run_but_not_the_others(upstream, target, cause):
    connect(upstream)
    connect(upstream, "bare", "openai")
    connect(upstream, "off", "mistral", KEY, enabled=False)
    with pytest.raises(CommandError, match=cause):
        run_on(f"{target},box/good")
    assert set(ProbeResult.objects.filter(model="m").values_list("outcome", "requests")) == {("setup_error", 0)}
    assert [request.model for request in upstream.requests] == ["good"] * 8


def test_a_credential_under_another_secret_key_is_a_setup_error(upstream, settings):
    connect(upstream, api_key=KEY)
    settings.SECRET_KEY = "another"
    with pytest.raises(CommandError, match="another secret key"):
        run_on()
    assert not upstream.requests


class TestDockerModelRunner:
    @pytest.mark.parametrize("model", ["ai/smollm2", "smollm2", "ai/smollm2:latest"])
    def test_it_is_asked_for_its_models_first(self, upstream, model):
        connect(upstream, provider="dmr")
        upstream.models = ["docker.io/ai/smollm2:latest"]
        assert outcomes(run_on(f"dmr/{model}")) == {"accepted"}
        assert [request.endpoint for request in upstream.requests] == ["models"] + ["generate"] * 8

    @pytest.mark.parametrize("models", [[], ["ai/smollm2:360M"]])
    def test_a_missing_model_is_neither_pulled_nor_asked(self, upstream, models):
        connect(upstream, provider="dmr")
        upstream.models = models
        with pytest.raises(CommandError, match="does not have this model"):
            run_on("dmr/ai/smollm2")
        assert [(request.method, request.path) for request in upstream.requests] == [("GET", "/v1/models")]
        assert outcomes() == {"setup_error"}

    def test_one_that_is_not_running_is_a_setup_error(self, upstream):
        connect(upstream, provider="dmr", base_url=dead_url())
        with pytest.raises(CommandError, match="not running"):
            run_on("dmr/ai/smollm2")
        assert outcomes() == {"setup_error"}


def test_names_for_one_target_collapse_and_split_at_the_first_slash(upstream):
    connect(upstream)
    assert run_on(" box/org/m, llamacpp/org/m\nbox/org/m,").targets == ["box/org/m"]
    assert [request.model for request in upstream.requests] == ["org/m"] * 8


def test_the_budget_blocks_a_second_request(upstream):
    async def send_twice():
        transport, request = BudgetedTransport(), httpx.Request("POST", f"{upstream.base_url()}/models", json={})
        await (await transport.handle_async_request(request)).aclose()
        with pytest.raises(httpx.ConnectError, match="budget"):
            await transport.handle_async_request(request)
        await transport.aclose()
        return transport.requests, transport.blocked

    assert asyncio.run(send_twice()) == (1, 1)
    assert len(upstream.requests) == 1


@pytest.mark.parametrize("answer", [Error(500), Error(429), Error(401), Reset(), Error(400, "Roles must alternate")])
def test_a_failure_is_not_retried_or_repaired_and_holds_nothing(upstream, answer):
    connect(upstream)
    upstream.script(answer)
    revisions = list(Revision.objects.values_list())
    assert set(run_on().results.values_list("requests", "blocked")) == {(1, 0)}
    assert len(upstream.requests) == 8
    assert not (Cooldown.objects.exists() or Lockout.objects.exists() or ModelProfile.objects.exists())
    assert list(Revision.objects.values_list()) == revisions


def test_the_variants_differ_in_messages_alone_whatever_the_quirks(upstream):
    quirks = {"merge_messages": True, "leading_system": "as_user", "set_fields": {"max_tokens": 9999, "seed": 7}}
    connect(upstream, api_key=KEY, quirks=quirks)
    run_on()
    assert [roles(request) for request in upstream.requests] == ["su", "su", "ssu", "su", "suu", "su", "susu", "susu"]
    for request in upstream.requests:
        assert request.key == KEY
        assert request.json | {"messages": None} == {
            "model": "m",
            "messages": None,
            "stream": True,
            "stream_options": {"include_usage": True},
            "max_tokens": 256,
            "temperature": 0,
            "seed": 7,
        }
    assert upstream.requests[0].body == upstream.requests[1].body
    assert upstream.requests[6].body == upstream.requests[7].body


def test_a_result_cannot_be_edited(upstream):
    connect(upstream)
    with pytest.raises(TypeError, match="never edited"):
        run_on().results.first().save()
