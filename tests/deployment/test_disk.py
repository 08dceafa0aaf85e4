"""What the data folder needs, and how large it stays."""

import os
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from django.db import connection

from tests.deployment.helpers import refusal
from tests.support.process import MANAGE, clean_env
from tests.support.services import require_program


@pytest.mark.parametrize(("name", "cause"), [("", "it is read-only"), ("start-up.lock", "Permission denied")])
def test_a_read_only_home_is_named_in_one_line(home, name, cause):
    (home / name).chmod(0o500)
    # Root may write anywhere, unless it gives that up.
    as_a_user = [require_program("setpriv"), "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    command, env = [*as_a_user, *MANAGE, "serve", "--port", "0"], clean_env(home, TURNOUT_HOME=str(home))
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60, check=False)
    home.chmod(0o700)
    assert f"{home / name} cannot be used: {cause}." in refusal(result)


def test_the_write_ahead_log_shrinks_after_a_long_reader_made_it_grow(shared_db):
    name = connection.settings_dict["NAME"]
    with closing(sqlite3.connect(name)) as reader, connection.cursor() as cursor:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM auth_user").fetchall()
        cursor.execute("CREATE TABLE ballast AS SELECT zeroblob(40000000) AS weight")
        cursor.execute("DELETE FROM ballast")
        assert Path(f"{name}-wal").stat().st_size > 40_000_000
        reader.rollback()
        cursor.execute("INSERT INTO ballast VALUES (1)")
        cursor.execute("DROP TABLE ballast")
        assert Path(f"{name}-wal").stat().st_size <= 16 * 2**20
