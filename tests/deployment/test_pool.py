import os
import signal

import psycopg
import pytest

from gateway.server import pool


def test_a_query_that_a_frozen_server_never_answers_fails_and_closes_its_connection(postgres, monkeypatch):
    with pool.ImpatientConnection.connect(postgres.url, autocommit=True) as connection:
        assert connection.execute("SHOW lock_timeout").fetchone() == ("5s",)
        monkeypatch.setattr(pool, "ANSWER_SECONDS", 0.2)
        os.kill(backend := connection.info.backend_pid, signal.SIGSTOP)
        try:
            with pytest.raises(psycopg.OperationalError):
                connection.execute("SELECT 1")
        finally:
            os.kill(backend, signal.SIGCONT)
        assert connection.closed
