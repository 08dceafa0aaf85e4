"""A store with expiry, for what one request leaves for a later one, such as reasoning state."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from cachetools import TLRUCache
from django.db import transaction

from gateway.models import Remembered
from gateway.runtime.redis_client import RedisClient, RedisDown
from providers.clock import Clock
from providers.secrets import WrongSecretKey, decrypt, encrypt
from providers.wire.json import dumps

_ENTRY_OVERHEAD = 400  # bytes that the cache itself spends on one
_Entry = tuple[bytes, float]  # a value, and when it expires
Unsaved = dict[str, _Entry | None]  # None to delete


class TTLStore(TLRUCache[str, _Entry]):
    """A cache with a size limit, shared through Redis. A `durable` one is also saved, and read at start-up.

    Outside this process it is always encrypted, and it goes when this process has no more room for it.
    """

    def __init__(
        self, name: str, seconds: int, max_bytes: int, clock: Clock, redis: RedisClient | None, *, durable: bool
    ) -> None:
        super().__init__(
            max_bytes, lambda key, entry, now: entry[1], clock.now, lambda entry: len(entry[0]) + _ENTRY_OVERHEAD
        )
        self.unsaved: Unsaved = {}
        self._prefix, self._seconds, self._redis, self._durable = f"{name}:", seconds, redis, durable
        self._evicted: list[str] = []

    async def read(self, keys: Sequence[str]) -> list[bytes | None]:
        keys = [self._prefix + key for key in keys]
        values = [entry[0] if (entry := self.get(key)) else None for key in keys]
        if self._redis and (missing := [at for at, value in enumerate(values) if value is None]):
            with suppress(RedisDown, WrongSecretKey):
                tokens = await self._redis.run(lambda redis: redis.mget([f"turnout:{keys[at]}" for at in missing]))
                for at, token in zip(missing, tokens, strict=True):
                    values[at] = token and decrypt(token.decode())
        return values

    async def write(self, key: str, value: bytes) -> None:
        if len(value) + _ENTRY_OVERHEAD > self.maxsize:
            return
        key, entry = self._prefix + key, (value, self.timer() + self._seconds)
        self[key] = entry
        if self._durable:
            self.unsaved[key] = entry
        evicted, self._evicted = self._evicted, []
        if self._redis:
            with suppress(RedisDown):
                await self._redis.run(lambda redis: redis.set(f"turnout:{key}", encrypt(value), ex=self._seconds))
                if evicted:
                    await self._redis.run(lambda redis: redis.unlink(*(f"turnout:{key}" for key in evicted)))

    def popitem(self) -> tuple[str, _Entry]:
        key, entry = super().popitem()
        self._evicted.append(key)
        # One that was never saved needs no deleting, which also bounds `unsaved` while the database is away.
        if self._durable and self.unsaved.pop(key, None) is None:
            self.unsaved[key] = None
        return key, entry

    def load(self) -> None:
        rows = Remembered.objects.filter(key__startswith=self._prefix, expires_at__gt=datetime.now(UTC))
        for row in rows.order_by("expires_at").iterator(chunk_size=200):
            with suppress(WrongSecretKey):
                self[row.key] = decrypt(row.encrypted), row.expires_at.timestamp()


def digest(value: object) -> bytes:
    """A short hash of any JSON value, to make a store's key from."""
    return hashlib.sha256(dumps(value)).digest()[:20]


@transaction.atomic
def save_entries(unsaved: Unsaved) -> None:
    rows = [
        Remembered(key=key, encrypted=encrypt(entry[0]), expires_at=datetime.fromtimestamp(entry[1], UTC))
        for key, entry in sorted(unsaved.items())
        if entry
    ]
    Remembered.objects.bulk_create(
        rows, 500, update_conflicts=True, update_fields=["encrypted", "expires_at"], unique_fields=["key"]
    )
    Remembered.objects.filter(key__in=[key for key, entry in unsaved.items() if entry is None]).delete()


def delete_expired_entries() -> None:
    Remembered.objects.filter(expires_at__lt=datetime.now(UTC)).delete()
