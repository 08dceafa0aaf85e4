import json
import subprocess

import pytest
from django.core.management import CommandError

from evidence.models import ProbeRun
from evidence.probes import reports
from evidence.probes.commit import commit_of
from tests.probes.helpers import connect, probe, run_on
from tests.support.process import manage
from tests.support.services import require_program

pytestmark = pytest.mark.django_db


def test_it_prints_progress_and_then_a_table(upstream):
    connect(upstream)
    upstream.enforce("qwen3.5")
    progress, table, _ = probe("--targets", "llamacpp/m").split("\n\n")
    assert progress.splitlines()[2] == "box/m multi_system preserve: role_rejected"
    assert table.splitlines()[2] == "box/m   multi_system      role_rejected  accepted       Merging is needed"


def test_the_environment_can_give_the_targets_and_the_report(upstream, settings, tmp_path):
    connect(upstream)
    report = tmp_path / "new" / "report.jsonl"
    settings.PROBE_TARGETS, settings.PROBE_REPORT = "box/m", str(report)
    probe()
    first, *others = map(json.loads, report.read_text().splitlines())
    assert len(others) == 7
    assert first.pop("date").endswith("Z")
    assert first.pop("run") == ProbeRun.objects.get().pk
    assert first == {
        "kind": "merge",
        "target": "box/m",
        "commit": "0123456789abcdef-dirty",
        "provider": "llamacpp",
        "connection": "box",
        "model": "m",
        "api_path": "/v1/chat/completions",
        "scenario": "control",
        "variant": "preserve",
        "requests": 1,
        "blocked": 0,
        "status": 200,
        "outcome": "accepted",
        "stream_end": "stop",
        "markers_ok": True,
        "input_tokens": 11,
        "output_tokens": 7,
        "notes": "",
    }


def test_a_markdown_report_has_a_line_per_scenario_and_names_stay_text(upstream, tmp_path):
    connect(upstream)
    upstream.enforce("gemma3")
    probe("--targets", "box/a|<b>_c_", "--report", str(tmp_path / "report.md"))
    head, _, *lines = (tmp_path / "report.md").read_text().splitlines()
    assert head == "| Date | Commit | Provider/model | Endpoint | Scenario | Preserve | Merge | Notes | Run | Target |"
    assert len(lines) == 4
    assert lines[1].endswith(
        r" | 0123456789-dirty | llamacpp/a\|\<b\>\_c\_ | /v1/chat/completions | multi_system | role_rejected | "
        rf"accepted | Merging is needed | {ProbeRun.objects.get().pk} | box/a\|\<b\>\_c\_ |"
    )


def test_with_no_run_the_answer_is_not_established():
    assert "not established" in reports.markdown([])


def test_a_refused_run_leaves_an_earlier_report_alone(tmp_path):
    (report := tmp_path / "report.jsonl").write_text("earlier")
    with pytest.raises(CommandError):
        probe("--targets", "groq/*", "--report", str(report))
    assert report.read_text() == "earlier"


def test_the_demo_provider_can_be_probed(upstream):
    connect(upstream, "demo", "demo", base_url="")
    assert set(run_on("demo/echo").results.values_list("outcome", "requests")) == {("accepted", 1)}


def test_on_a_fresh_home_a_skipped_run_exits_0_and_a_refused_one_does_not(tmp_path):
    skipped = manage(tmp_path, "probe_merge", "--targets", "nowhere/m")
    assert (skipped.returncode, "TURNOUT_RUN_LIVE_PROBES=1" in skipped.stdout) == (0, True)
    refused = manage(tmp_path, "probe_merge", "--targets", "absent/m", env={"TURNOUT_RUN_LIVE_PROBES": "1"})
    assert refused.returncode == 1
    assert refused.stderr == "CommandError: absent/m: absent is neither a connection nor a built-in provider.\n"


class TestCommit:
    @pytest.fixture
    def checkout(self, tmp_path):
        """A repository with one commit, and that commit."""
        (tmp_path / "evidence").mkdir()
        (tmp_path / "evidence" / "__init__.py").touch()
        git = [require_program("git"), "-c", "user.name=test", "-c", "user.email=test@example.com"]
        for arguments in (["init"], ["add", "."], ["commit", "-m", "Start"], ["rev-parse", "HEAD"]):
            done = subprocess.run([*git, *arguments], cwd=tmp_path, env={}, capture_output=True, text=True, check=True)
        return tmp_path, done.stdout.strip()

    def test_it_comes_from_git_and_is_marked_when_dirty(self, checkout):
        root, commit = checkout
        (root / "report.jsonl").touch()
        assert commit_of(root) == commit
        (root / "evidence" / "__init__.py").write_text("# edited")
        assert commit_of(root) == f"{commit}-dirty"

    def test_a_copy_installed_inside_another_repository_uses_its_stamp_or_nothing(self, checkout):
        package = checkout[0] / "site-packages" / "evidence"
        package.mkdir(parents=True)
        assert commit_of(package.parent) is None
        (package / "COMMIT").write_text("unknown\n")
        assert commit_of(package.parent) is None
        (package / "COMMIT").write_text("abcdef0123\n")
        assert commit_of(package.parent) == "abcdef0123"
