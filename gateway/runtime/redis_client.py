"""Redis, for what must be the same in every process. A request never waits long for it, and never fails with it."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from redis.asyncio import Redis

COMMAND_TIMEOUT = 1.0
RETRY_SECONDS = 1.0
MAX_CONNECTIONS = 32
logger = logging.getLogger(__name__)


class RedisDown(ConnectionError):
    """Redis cannot be reached. The caller goes on with what its own process knows."""


class RedisClient:
    def __init__(self, url: str) -> None:
        # Imported here because a gateway without Redis should not pay for it in memory or start-up time.
        from redis.asyncio import BlockingConnectionPool, Redis
        from redis.exceptions import RedisError

        self.redis = Redis.from_pool(BlockingConnectionPool.from_url(url, max_connections=MAX_CONNECTIONS))
        self._errors = (RedisError, OSError)
        self._retry_at: float | None = None  # set while it is down

    async def run(self, command: Callable[["Redis"], Awaitable[Any] | Any]) -> Any:
        if self._retry_at is not None:
            if time.monotonic() < self._retry_at:
                raise RedisDown
            self._retry_at = time.monotonic() + RETRY_SECONDS  # one caller at a time finds out whether it is back
        try:
            async with asyncio.timeout(COMMAND_TIMEOUT):
                result = await command(self.redis)
        except self._errors as error:
            if self._retry_at is None:
                logger.warning("Redis cannot be reached (%s). Each process goes on alone.", type(error).__name__)
            self._retry_at = time.monotonic() + RETRY_SECONDS
            raise RedisDown from error
        if self._retry_at is not None:
            logger.warning("Redis is back.")
            self._retry_at = None
        return result

    def script(self, source: str) -> Callable[[list[str], list[Any]], Awaitable[Any]]:
        """A Lua script, as a function of its keys and arguments."""
        script = self.redis.register_script(source)
        return lambda keys, arguments: self.run(lambda _: script(keys, arguments))

    async def close(self) -> None:
        await self.redis.aclose()
