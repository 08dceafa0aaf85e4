"""Each of these follows a recipe in docs/deployment.md."""

from tests.deployment.helpers import COST, ask, config_for, log_in, refusal
from tests.support.gateway import UPSTREAM_KEY
from tests.support.process import GatewayProcess, manage

NEW_KEY = {"TURNOUT_SECRET_KEY": "$a-new-secret-key"}


def test_a_wrong_secret_key_is_named_and_rotation_makes_it_the_right_one(home, upstream):
    with GatewayProcess(home, config_for(upstream)):
        pass
    assert "secret key is not the one" in refusal(manage(home, "serve", "--port", 0, env=NEW_KEY))
    previous = {"TURNOUT_PREVIOUS_SECRET_KEY": (home / "secret.key").read_text()}
    assert manage(home, "rotate_secret_key", env=NEW_KEY | previous).returncode == 0
    with GatewayProcess(home, env=NEW_KEY) as node:
        assert ask(node).status_code == 200
    assert UPSTREAM_KEY in upstream.requests[0].headers["authorization"]

    assert "Connection a needs its credential" in manage(home, "rotate_secret_key", "--forget-unreadable").stdout
    assert "name: a" in manage(home, "export").stdout


def test_a_wrong_secret_key_is_refused_before_any_credential_is_stored_under_it(home):
    assert "secret key is not the one" in refusal(manage(home, "apply", "any.yaml", env=NEW_KEY))


def test_everything_moves_from_sqlite_to_postgresql(home, upstream, postgres):
    schedule = {"name": "nightly", "targets": ["llamacpp/smol"], "cron": "0 3 * * *"}
    with GatewayProcess(home, config_for(upstream) | {"probes": [schedule]}) as node:
        ask(node)
    moved = {"DATABASE_URL": postgres.new_database()}
    leave_out = ["-e", "contenttypes", "-e", "auth.permission"]
    for command, env in [
        (["dumpdata", "--format", "jsonl", "--natural-foreign", *leave_out, "-o", "turnout.jsonl.gz"], None),
        (["loaddata", "turnout.jsonl.gz"], moved),
    ]:
        result = manage(home, *command, env=env)
        assert result.returncode == 0, result.stderr
    with GatewayProcess(home, env=moved) as node:
        assert ask(node).status_code == 200
        assert log_in(node.url).status_code == 302
    with postgres.connect(moved["DATABASE_URL"]) as database:
        totals = database.execute("SELECT sum(requests), sum(cost_usd) FROM evidence_dailyusage").fetchone()
        assert totals == (2, 2 * COST)
        assert database.execute("SELECT count(*) FROM evidence_requestlog").fetchone() == (2,)
        assert database.execute("SELECT name FROM evidence_probeschedule").fetchall() == [("nightly",)]
