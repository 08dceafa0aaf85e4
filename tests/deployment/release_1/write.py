"""Made the files beside it, by using release 1 on SQLite and on PostgreSQL. Every secret in them is made up.

Run it from a checkout of commit 79f5c53:  python -c 'import runpy; runpy.run_path("PATH/TO/write.py")'
"""

import re
import shutil
import sqlite3
import subprocess
import tempfile
from pathlib import Path

from tests.support.clients import Client
from tests.support.process import GatewayProcess
from tests.support.services import Postgres
from tests.support.upstream import Error, Reply, Upstream, Usage

HERE = Path(__file__).parent
APP, SPENT = "tk-made-up-app-0123456789abcdef", "tk-made-up-spent-0123456789abcdef"
BY_HAND = """
from evidence.log.writer import LogWriter
from evidence.models import ProbeResult
from evidence.probes.adoption import adopt
from evidence.probes.readings import evidence_in
from evidence.records import AttemptRecord, RequestRecord
from django.contrib.auth.models import User
from gateway.models import Remembered
from providers.models import Cooldown, Lockout
from providers.wire.events import Usage
from rest_framework.authtoken.models import Token

adopt(next(iter(evidence_in(ProbeResult.objects.all()))))
Token.objects.create(user=User.objects.get(), key="0123456789abcdef0123456789abcdef01234567")
for model in (Cooldown, Lockout):
    model.objects.update(until="2200-01-01T00:00Z")
Remembered.objects.exclude(key="secret-key").update(expires_at="2200-01-01T00:00Z")
log = LogWriter()
attempt = AttemptRecord("work/m", "first", "answered", 0, 1, cure="merge_messages: true", usage=Usage(3), cost_usd=0.25)
row = {"request_id": "req_set_aside", "key": "app", "endpoint": "chat", "model": "smart", "target": "work/m"}
log.add(RequestRecord(started_at=1_790_000_000, attempts=[attempt], **row))
log.close()
"""


def use(home, upstream, **env):
    shutil.copy(HERE / "secret.key", home)
    env |= {"UPSTREAM_URL": upstream.url, "TURNOUT_RUN_LIVE_PROBES": "1"}
    with GatewayProcess(home, env=env, args=["--config", HERE / "turnout.yaml"]) as node:
        upstream.script(Reply("Low tide.", usage=Usage(input=10, output=100)))
        upstream.script(Error(404), model="busy")
        upstream.script(Error(402), model="claude")
        Client("chat", node.url, APP).post("smart")
        Client("chat", node.url, APP).post("unpaid/claude")
        Client("chat", node.url, SPENT).post("work/m")
        response_id = Client("responses", node.url, APP).post("stateful/m").json()["id"]
        upstream.script(lambda request: Error(400, "Roles must alternate") if unmerged(request) else "OK")
        node.manage("probe_merge", "--targets", "box/m").check_returncode()
    node.manage("shell", "-c", BY_HAND).check_returncode()
    return response_id


def unmerged(request):
    return len(request.json["messages"]) == 3


def keep(database, dump, home, response_id):
    folder = HERE / database
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(Path(home, "unsaved"), folder / "unsaved")
    (folder / "dump.sql").write_text(re.sub(r"http://127\.0\.0\.1:\d+", "UPSTREAM_URL", dump))
    (folder / "response_id").write_text(response_id)


with Upstream() as upstream, tempfile.TemporaryDirectory() as home:
    response_id = use(home, upstream)
    keep("sqlite", "\n".join(sqlite3.connect(f"{home}/turnout.sqlite3").iterdump()), home, response_id)

with Upstream() as upstream, tempfile.TemporaryDirectory() as home, Postgres() as postgres:
    url = postgres.new_database()
    response_id = use(home, upstream, DATABASE_URL=url)
    dump = subprocess.check_output(["pg_dump", "--inserts", "--no-owner", url], text=True)
    keep("postgresql", re.sub(r"(?m)^(--.*|\\.*)?\n", "", dump), home, response_id)
