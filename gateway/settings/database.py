"""SQLite in the data folder, or the PostgreSQL that DATABASE_URL names."""

import errno
import os
from pathlib import Path
from typing import Any

from django.core.exceptions import ImproperlyConfigured

_SQLITE_OPTIONS = {
    # The write-ahead log grows while a long read is open, and without a limit would keep that size for ever.
    "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA journal_size_limit=16777216",
    "transaction_mode": "IMMEDIATE",
    "timeout": 20,
}
# A server that has vanished is noticed in seconds, where the system's defaults take hours. The URL can override each.
_POSTGRESQL_OPTIONS = {
    "application_name": "turnout",
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 15_000,
}


def database(url: str, home: Path) -> dict[str, Any]:
    if not url:
        if not os.access(home, os.W_OK):
            raise PermissionError(errno.EACCES, "it is read-only")
        if not (file := home / "turnout.sqlite3").exists():
            file.touch(mode=0o600)  # it holds staff tokens, and SQLite would let everybody read it
        return {"ENGINE": "django.db.backends.sqlite3", "NAME": file, "OPTIONS": _SQLITE_OPTIONS}
    options = _POSTGRESQL_OPTIONS | _parsed(url)
    return {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": options.pop("dbname"),
        **{name.upper(): options.pop(name, "") for name in ("user", "password", "host", "port")},
        "OPTIONS": options,
    }


def _parsed(url: str) -> dict[str, Any]:
    """Parses the URL with PostgreSQL's own library, so that it means what it does in `psql`."""
    from psycopg import ProgrammingError  # a gateway on SQLite should not pay for the import
    from psycopg.conninfo import conninfo_to_dict

    try:
        parts = conninfo_to_dict(url)
    except ProgrammingError:  # its words can quote the password
        parts = {}
    # A stray @ would put the end of the password into the host, and from there into error messages.
    if "dbname" not in parts or "@" in f"{parts.get('host')}{parts.get('port')}{parts['dbname']}":
        raise ImproperlyConfigured(
            "DATABASE_URL must look like postgres://user:password@host:5432/database, "
            "with any @, / or % in the password percent-encoded. Leave it unset for SQLite."
        )
    return parts
