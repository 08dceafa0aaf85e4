"""What is tried before anything is changed, so that a mistake is named in one line."""

from django.conf import settings
from django.core.management import CommandError

REDIS_SECONDS = 5


def check_redis(workers: int) -> None:
    if not settings.REDIS_URL:
        if workers > 1:
            raise CommandError("--workers above 1 needs Redis, for limits and budgets to hold. Set REDIS_URL.")
        return
    from redis import Redis, RedisError  # a gateway without Redis should not pay for the import

    patience = {"socket_connect_timeout": REDIS_SECONDS, "socket_timeout": REDIS_SECONDS}
    try:
        with Redis.from_url(settings.REDIS_URL, retry=None, **patience) as redis:
            redis.ping()
    except RedisError as error:
        raise CommandError(f"The Redis in REDIS_URL cannot be used: {error}") from None
    except (ValueError, TypeError):  # their words can quote a part of the password
        raise CommandError("REDIS_URL must look like redis://:password@host:6379/0.") from None
