"""A serving process's PostgreSQL connections: a fixed number, of which none can hang for good.

Commands and the Celery worker use plain connections, since a migration may rightly take long.
"""

from typing import Any, Self, TypeVar

import psycopg
from django.db import connection
from psycopg.abc import PQGen
from psycopg.rows import TupleRow

SIZE = 8
ANSWER_SECONDS = 20
# The server gives up first, and so frees the rows that a stuck or frozen node has locked.
_LIMITS = "SET lock_timeout = '5s'; SET statement_timeout = '15s'; SET idle_in_transaction_session_timeout = '60s'"
T = TypeVar("T")


class ImpatientConnection(psycopg.Connection[TupleRow]):
    """A connection whose queries time out. TCP misses a server that is there but never answers."""

    @classmethod
    def connect(cls, *args: Any, **kwargs: Any) -> Self:
        made = super().connect(*args, **kwargs)
        made.execute(_LIMITS)
        return made

    def wait(self, gen: PQGen[T], interval: float = 0.1, timeout: float | None = None) -> T:
        try:
            return super().wait(gen, interval, timeout or ANSWER_SECONDS)
        except psycopg.OperationalError:
            if self.pgconn.transaction_status == psycopg.pq.TransactionStatus.ACTIVE:
                self.pgconn.finish()  # an answer that came late would be taken for the next one
            raise


def use_pool() -> None:
    connection.close()
    connection.settings_dict["CONN_HEALTH_CHECKS"] = True
    connection.settings_dict["OPTIONS"]["pool"] = {
        "connection_class": ImpatientConnection,
        "min_size": 0,
        "max_size": SIZE,
        "timeout": 3,
        # It would otherwise back off for minutes. This way, whoever next needs a connection makes it try at once.
        "reconnect_timeout": 1,
    }
