import shutil

import pytest

from tests.support.process import manage
from tests.support.services import Postgres, Redis


@pytest.fixture(scope="session")
def migrated_home(tmp_path_factory):
    home = tmp_path_factory.mktemp("migrated")
    result = manage(home, "export")
    assert result.returncode == 0, result.stderr
    return home


@pytest.fixture
def home(migrated_home, tmp_path):
    return shutil.copytree(migrated_home, tmp_path / "home")


@pytest.fixture(scope="session")
def postgres():
    with Postgres(max_connections=20) as postgres:
        yield postgres


@pytest.fixture(scope="session")
def redis():
    with Redis() as redis:
        yield redis
