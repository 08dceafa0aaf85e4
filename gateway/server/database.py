"""Brings the database up to date, however many nodes start at once."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from django.core.management import CommandError, call_command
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


@contextmanager
def serving_lock() -> Iterator[None]:
    """Refuses a second server on one data folder, unless both have Redis. Each would admit every limit in full."""
    with (settings.HOME / "serving.lock").open("w") as file:
        try:
            fcntl.flock(file, (fcntl.LOCK_SH if settings.REDIS_URL else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CommandError(
                f"Another Turnout is serving from {settings.HOME}. Stop it first, or give this one its own "
                "TURNOUT_HOME. For more processes on one set-up, set REDIS_URL and use --workers."
            ) from None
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
