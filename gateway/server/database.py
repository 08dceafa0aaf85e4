"""Brings the database up to date, however many nodes start at once."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from gateway.server.secret_key import check_secret_key

_ADVISORY_LOCK = int.from_bytes(b"turnout")


@contextmanager
def start_up_lock() -> Iterator[None]:
    """A lock among all the processes that share the database. It is freed if its holder dies."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_lock(%s)", [_ADVISORY_LOCK])
            try:
                yield
            finally:
                cursor.execute("SELECT pg_advisory_unlock(%s)", [_ADVISORY_LOCK])
    else:
        with (settings.HOME / "start-up.lock").open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield


def prepare() -> None:
    migrate()
    check_secret_key()


def migrate() -> None:
    with start_up_lock():
        executor = MigrationExecutor(connection)
        # The command is slow even when it has nothing to do.
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            call_command("migrate", verbosity=0, interactive=False, skip_checks=True)
