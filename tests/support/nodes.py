"""Fixtures for one node, or for two that share Redis and the database. Their clock stands still."""

import pytest

from tests.keys.helpers import StillClock
from tests.support.gateway import Gateway
from tests.support.services import Redis


@pytest.fixture(scope="session")
def redis_server():
    with Redis() as server:
        yield server


@pytest.fixture
def redis(redis_server):
    if not redis_server.is_ready():
        redis_server.start()
    with redis_server.client() as client:
        client.flushall()
    return redis_server


@pytest.fixture
def clock():
    return StillClock()


@pytest.fixture
def pair(shared_db, upstream, redis, settings, clock):
    """Two nodes that share Redis and the database."""
    settings.REDIS_URL = redis.url
    nodes = [Gateway(clock).start() for _ in range(2)]
    yield nodes
    for node in nodes:
        node.stop()


@pytest.fixture
def single(shared_db, upstream, clock):
    node = Gateway(clock).start()
    yield [node]
    node.stop()


@pytest.fixture(params=["single", "pair"])
def nodes(request):
    """Limits must behave alike in one process and across two."""
    return request.getfixturevalue(request.param)
