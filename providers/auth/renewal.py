"""Keeps a token fresh: one renewal at a time in a process, and one among all nodes."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import TypeVar

from django.db import Error, connection
from msgspec.structs import replace

from providers.auth import storage, tokens
from providers.auth.credentials import Credentials
from providers.auth.tokens import Grant, NoToken, Token

WAIT_SECONDS = 12  # of a request that has no token to use meanwhile
DATABASE_SECONDS = 2  # where the database can be done without
RETRY_SECONDS = 15  # after a failed renewal, while the old token lasts
POLL_SECONDS = 0.05

T = TypeVar("T")
logger = logging.getLogger(__name__)
_threads = ThreadPoolExecutor(2, "turnout-tokens")
_running: set[asyncio.Task[Token]] = set()


class Renewer:
    def __init__(self, name: str, grant: Grant, credentials: Credentials) -> None:
        self._name, self._grant = name, grant
        self._key, self._fingerprint = storage.digest(grant.identity), storage.digest(credentials)
        self._token: Token | None = None
        self._rejected: Token | None = None
        self._renewal: asyncio.Task[Token] | None = None
        self.secrets: tuple[str, ...] = ()  # of the latest tokens

    async def token(self) -> Token:
        """A token to use now. One that is near its end is still given, and is renewed in the background."""
        token = self._token
        if token and self._is_fresh(token):
            return token
        if self._renewal is None or self._renewal.done():
            # A task of its own, so that a client who leaves cannot cut it off between spending a token and storing one.
            self._renewal = asyncio.create_task(self._renew())
            _running.add(self._renewal)
            self._renewal.add_done_callback(_forget)
        if token and self._is_usable(token):
            return token
        if not (await asyncio.wait([renewal := self._renewal], timeout=WAIT_SECONDS))[0]:
            raise NoToken.unavailable(f"none came within {WAIT_SECONDS} s")
        return renewal.result()

    def reject(self, token: Token) -> None:
        """Notes that the upstream refused a token. That means nothing if it has been replaced since."""
        if token.is_same(self._token):
            self._rejected = token

    def _is_usable(self, token: Token) -> bool:
        is_current = token.fingerprint == self._fingerprint and tokens.clock.now() < token.expires_at
        return is_current and not token.is_same(self._rejected)

    def _is_fresh(self, token: Token) -> bool:
        return tokens.clock.now() < token.renew_at and self._is_usable(token)

    async def _renew(self) -> Token:
        try:
            token = await (self._renew_in_turn() if self._grant.identity else self._fetch())
            if not token.value:
                raise NoToken.unavailable("the token endpoint gave no access token")
        except NoToken as error:
            if not (self._token and self._is_usable(self._token)):
                raise
            logger.warning("Connection %s keeps its token until that expires: %s", self._name, error)
            now = tokens.clock.now()
            token = replace(self._token, renew_at=now + min(RETRY_SECONDS, (self._token.expires_at - now) / 2))
        self._token = token
        self.secrets = (token.value, token.session_token, token.access_key_id, *self.secrets[:3])
        return token

    async def _renew_in_turn(self) -> Token:
        grant, pause = self._grant, POLL_SECONDS
        while True:
            try:
                stored, has_turn = await self._query(storage.claim, self._key, self._is_fresh, 1.5 * grant.seconds)
            except (Error, TimeoutError):
                if grant.rotates:
                    raise NoToken.unavailable("the database, which holds the refresh token, is not answering") from None
                return await self._fetch()
            if stored and self._is_fresh(stored):
                return stored
            if stored and self._is_usable(stored):
                self._token = stored
            if has_turn:
                break
            await asyncio.sleep(pause := min(1.5 * pause, 0.5))
        token = None
        try:
            token = await self._fetch(stored)
        finally:
            await self._release(token)
        return token

    async def _fetch(self, last: Token | None = None) -> Token:
        try:
            async with asyncio.timeout(self._grant.seconds):
                return replace(await self._grant.fetch(last), fingerprint=self._fingerprint)
        except TimeoutError:
            raise NoToken.unavailable(f"the token endpoint gave no answer in {self._grant.seconds:.0f} s") from None

    async def _release(self, token: Token | None) -> None:
        """Stores the token. If it holds the only copy of a refresh token, this goes on until it has."""
        has_warned = False
        while True:
            with suppress(Error, TimeoutError):
                return await self._query(storage.release, self._key, token)
            if not (token and self._grant.rotates):
                return None
            if not has_warned:
                has_warned = True
                logger.warning("Connection %s waits for the database, to store its new refresh token.", self._name)
            await asyncio.sleep(5 * POLL_SECONDS)

    async def _query(self, work: Callable[..., T], *arguments: object) -> T:
        async with asyncio.timeout(None if self._grant.rotates else DATABASE_SECONDS):
            return await asyncio.get_running_loop().run_in_executor(_threads, _closing, partial(work, *arguments))


async def finish_renewals() -> None:
    """Waits for this event loop's renewals. Call it before the loop ends, or a new refresh token could be lost."""
    if mine := [task for task in tuple(_running) if task.get_loop() is asyncio.get_running_loop()]:
        await asyncio.wait(mine, timeout=WAIT_SECONDS)


def _forget(task: asyncio.Task[Token]) -> None:
    _running.discard(task)
    if not task.cancelled() and (error := task.exception()) and not isinstance(error, NoToken):
        logger.error("A token could not be renewed.", exc_info=error)


def _closing(work: Callable[[], T]) -> T:
    try:
        return work()
    finally:
        connection.close()  # the next query may be an hour away
