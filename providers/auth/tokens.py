"""Tokens that expire, and the grants that issue them."""

from abc import ABC, abstractmethod
from typing import Any

import msgspec

from providers.clock import Clock
from providers.failures.failure import Blame, Failure
from providers.wire.errors import Category

RENEW_AHEAD_SECONDS = 300
clock = Clock()


class Token(msgspec.Struct, frozen=True):
    """An OAuth access token, or temporary AWS keys."""

    value: str  # the access token, or the secret access key
    renew_at: float
    expires_at: float
    access_key_id: str = ""
    session_token: str = ""
    quota_project: str = ""
    refresh_token: str = ""  # the latest that the issuer gave
    fingerprint: str = ""  # of the credentials that it was issued for

    def __repr__(self) -> str:
        return "<Token>"

    def is_same(self, other: "Token | None") -> bool:
        """Whether both came of one call. An issuer may give the same value again, with a later end."""
        return other is not None and (other.value, other.expires_at) == (self.value, self.expires_at)

    @classmethod
    def lasting(cls, seconds: float, value: str, **fields: Any) -> "Token":
        end = clock.now() + seconds
        # It is given up a little early, since a request takes time to arrive.
        return cls(value, end - min(RENEW_AHEAD_SECONDS, seconds / 3), end - min(10, seconds / 10), **fields)


class NoToken(Exception):
    """No token could be had, so nothing was sent to the upstream."""

    def __init__(self, blame: Blame, category: Category, reason: str) -> None:
        super().__init__(reason)
        message = f"cannot get a token: {reason}"
        self.failure = Failure(blame, category, message, stored=message)

    @classmethod
    def refused(cls, reason: str) -> "NoToken":
        return cls(Blame.ACCOUNT, Category.AUTHENTICATION, reason)

    @classmethod
    def unavailable(cls, reason: str) -> "NoToken":
        """The issuer is down, which says nothing of the credentials."""
        return cls(Blame.NETWORK, Category.UNAVAILABLE, reason)


class Grant(ABC):
    """One way to get tokens."""

    # Grants with the same identity share one stored token, across all nodes. With none, each process gets its own.
    identity: tuple[str, ...] = ()
    rotates = False  # each call may spend a refresh token, so none is made unless its successor can be stored
    seconds = 10.0  # the longest that a call may take

    @abstractmethod
    async def fetch(self, last: Token | None) -> Token:
        """Gets a new token from the issuer, or raises NoToken."""
