"""Tries Redis before `serve` changes anything, so that a wrong REDIS_URL is named in one line."""

import logging
import ssl

from django.conf import settings
from django.core.management import CommandError

REDIS_SECONDS = 2
logger = logging.getLogger(__name__)


def check_redis(workers: int) -> None:
    if not settings.REDIS_URL:
        if workers > 1:
            raise CommandError("--workers above 1 needs Redis, for limits and budgets to hold. Set REDIS_URL.")
        return
    from redis import Redis, RedisError  # a gateway without Redis should not pay for the import

    timeouts = {"socket_connect_timeout": REDIS_SECONDS, "socket_timeout": REDIS_SECONDS}
    try:
        with Redis.from_url(settings.REDIS_URL, retry=None, **timeouts) as redis:
            redis.ping()
    except RedisError as error:
        if not _is_outage(error):
            raise CommandError(f"The Redis in REDIS_URL cannot be used: {error}") from None
        logger.warning("Redis cannot be reached, so each process keeps its own limits until it can: %s", error)
    except (ValueError, TypeError):  # their words can quote a part of the password
        raise CommandError("REDIS_URL must look like redis://:password@host:6379/0.") from None


def _is_outage(error: Exception) -> bool:
    """Whether Redis is merely down. The library reports a wrong password or certificate in the same way."""
    from redis import AuthenticationError, ConnectionError, TimeoutError

    is_mistake = isinstance(error, AuthenticationError) or isinstance(error.__context__, ssl.SSLError)
    return isinstance(error, ConnectionError | TimeoutError) and not is_mistake
