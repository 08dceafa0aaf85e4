"""Spend and limits across a kill, a full disk, a second server and an upgrade."""

import resource
import shutil
import signal
from contextlib import ExitStack
from pathlib import Path

import msgspec
import psutil
import pytest
from django.db import connection, models

from evidence.log import spool, store
from evidence.models import RequestLog
from tests.deployment.helpers import COST, ask, config_for, from_sqlite, refusal
from tests.support.clients import Client
from tests.support.gateway import KEY
from tests.support.process import GatewayProcess, free_port
from tests.support.upstream import Reply, Stall, wait_until

TOTALS = "SELECT sum(requests), sum(cost_usd) FROM evidence_dailyusage"


def noted(home):
    try:
        return [record for file in home.glob("open/*.requests") for record in msgspec.msgpack.decode(file.read_bytes())]
    except FileNotFoundError:
        return []


def test_streams_that_were_open_at_a_kill_are_charged_once_by_estimate(home, upstream):
    upstream.script(Reply("One two three", fault=Stall(after=2)))
    with GatewayProcess(home, config_for(upstream)) as node, ExitStack() as streams:
        for _ in range(3):
            streams.enter_context(Client("chat", node.url, KEY).open("a/m", stream=True))
        wait_until(lambda: len(noted(home)) == 3)
        node.stop(signal.SIGKILL)
        [file] = home.glob("open/*.requests")
        content = file.read_bytes()
        node.start()
        assert not file.exists()
        file.write_bytes(content)  # as if the requests had ended, and been logged, after the last note
        node.restart()
    rows = from_sqlite(home, "SELECT status, estimated, output_tokens, cost_usd > 0 FROM evidence_requestlog")
    assert rows == [(503, 1, 2, 1)] * 3
    [(requests, cost)] = from_sqlite(home, TOTALS)
    assert requests == 3
    assert cost > 0


@pytest.mark.parametrize("workers", [1, 2])
def test_a_stop_with_a_full_disk_fails_and_keeps_the_spend(home, upstream, redis, workers):
    options = {"env": {"REDIS_URL": redis.url}, "args": ["--workers", 2]} if workers > 1 else {}
    with GatewayProcess(home, config_for(upstream), **options) as node:
        for process in psutil.Process(node.pid).children() or [psutil.Process(node.pid)]:
            process.rlimit(resource.RLIMIT_FSIZE, (4096, 4096))  # no file can grow past its first page
        assert {ask(node).status_code for _ in range(60)} == {200}
        assert node.stop() == 1
        node.start()
    assert from_sqlite(home, TOTALS) == [(60, pytest.approx(60 * COST))]
    assert len(from_sqlite(home, "SELECT 1 FROM evidence_requestlog")) < 60


def test_a_second_server_on_one_home_is_refused(home, upstream):
    with GatewayProcess(home, config_for(upstream)) as node:
        assert "Another Turnout is serving from" in refusal(node.manage("serve", "--port", free_port(), timeout=30))
        assert ask(node).status_code == 200


def test_a_batch_of_the_first_release_is_stored_after_the_log_has_changed(shared_db, settings, tmp_path, monkeypatch):
    settings.HOME = tmp_path
    shutil.copytree(Path(__file__).with_name("release_1") / "sqlite/unsaved", tmp_path / "unsaved")
    added = models.JSONField(default=list)
    added.set_attributes_from_name("later")
    columns = (spool.COLUMNS[0], "later", *reversed(spool.COLUMNS[1:]))
    with connection.cursor() as cursor:
        cursor.execute("ALTER TABLE evidence_requestlog ADD COLUMN later text")
        try:
            with monkeypatch.context() as patch:
                patch.setattr(RequestLog._meta, "concrete_fields", (*RequestLog._meta.concrete_fields, added))
                for module in (spool, store):
                    patch.setattr(module, "COLUMNS", columns)
                spool.store_what_was_set_aside()
            cursor.execute("SELECT later, key, status FROM evidence_requestlog")
            assert set(cursor.fetchall()) == {("[]", "app", 200)}
        finally:
            cursor.execute("ALTER TABLE evidence_requestlog DROP COLUMN later")
