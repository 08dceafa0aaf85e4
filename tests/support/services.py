"""A real Redis and a real PostgreSQL on free loopback ports.

    with Redis() as redis, Postgres() as postgres:
        env = {"REDIS_URL": redis.url, "DATABASE_URL": postgres.new_database()}
        postgres.stop()
        postgres.start()    # the same port and data; Redis comes back empty

A test is skipped where the program is missing, and fails instead when CI is set.
"""

import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest
import redis

from tests.support.process import Server


def unavailable(reason):
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def require_program(name, *folders):
    """The path of a program, from these folders or PATH."""
    search = os.pathsep.join([*map(str, folders), os.environ["PATH"]])
    return shutil.which(name, path=search) or unavailable(f"{name} is not installed")


class Service(Server):
    def __init__(self):
        # Not pytest's tmp_path, which other users cannot enter.
        super().__init__(tempfile.mkdtemp(prefix="turnout-service-"))

    def close(self):
        super().close()
        shutil.rmtree(self.folder, ignore_errors=True)


class Redis(Service):
    def __init__(self):
        self._program = require_program("redis-server")
        super().__init__()
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def command(self):
        return [self._program, "--bind", "127.0.0.1", "--port", self.port, "--save", ""]

    def client(self):
        return redis.Redis("127.0.0.1", self.port, retry=None)

    def is_ready(self):
        try:
            with self.client() as client:
                return client.ping()
        except redis.ConnectionError:
            return False


class Postgres(Service):
    STOP_SIGNAL = signal.SIGINT  # on SIGTERM it would wait for its clients to leave

    def __init__(self, **settings):
        """Settings are the server's, such as `max_connections=20`."""
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        self._bin = Path(require_program("initdb", *debian)).parent
        super().__init__()
        self._settings = {"listen_addresses": "127.0.0.1", "unix_socket_directories": "", "fsync": "off"} | settings
        self._numbers = itertools.count(1)
        self.url = self._url("postgres")
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            self.user = "nobody"
            shutil.chown(self.folder, self.user)
        initdb = [self._bin / "initdb", "-D", "data", "-U", "turnout", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run(initdb, cwd=self.folder, env=self.env, user=self.user, stdout=subprocess.DEVNULL, check=True)

    def command(self):
        options = [f"--{name}={value}" for name, value in self._settings.items()]
        return [self._bin / "postgres", "-D", "data", "-p", self.port, *options]

    def connect(self, url=None):
        return psycopg.connect(url or self.url, autocommit=True, connect_timeout=2)

    def new_database(self):
        """The URL of a new, empty database."""
        name = f"turnout_{next(self._numbers)}"
        with self.connect() as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def is_ready(self):
        try:
            self.connect().close()
        except psycopg.OperationalError:
            return False
        return True

    def _url(self, database):
        return f"postgres://turnout@127.0.0.1:{self.port}/{database}"
