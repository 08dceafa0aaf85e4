from tests.support.nodes import clock, nodes, pair, redis, redis_server, single  # noqa: F401
