"""Tokens in the database, where nodes share them and take turns to renew them."""

import hashlib
from collections.abc import Callable, Iterable
from contextlib import suppress

import msgspec
from django.db import transaction

from providers.auth import tokens
from providers.auth.tokens import Token
from providers.models import StoredToken
from providers.secrets import WrongSecretKey, decrypt, encrypt


def digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()


@transaction.atomic
def claim(key: str, is_fresh: Callable[[Token], bool], seconds: float) -> tuple[Token | None, bool]:
    """The stored token, and whether the caller now has the turn to renew it, for so many seconds."""
    row, now, token = StoredToken.objects.select_for_update().get_or_create(key=key)[0], tokens.clock.now(), None
    with suppress(WrongSecretKey, msgspec.DecodeError):  # a new row is empty
        token = msgspec.json.decode(decrypt(row.encrypted), type=Token)
    if (token and is_fresh(token)) or row.claimed_until > now:
        return token, False
    StoredToken.objects.filter(key=key).update(claimed_until=now + seconds)
    return token, True


def release(key: str, token: Token | None) -> None:
    """Ends the turn, and stores the token that came of it."""
    renewed = {"encrypted": encrypt(msgspec.json.encode(token)), "expires_at": token.expires_at} if token else {}
    StoredToken.objects.update_or_create(key=key, defaults={"claimed_until": 0, **renewed})


def forget_unused(keys_in_use: Callable[[], Iterable[str]], days: int = 30) -> None:
    """Deletes tokens whose credentials are gone. They are kept for a while, in case those are given again."""
    now = tokens.clock.now()
    old = StoredToken.objects.filter(expires_at__lt=now - days * 24 * 3600, claimed_until__lt=now)
    if old.exists():
        old.exclude(key__in=list(keys_in_use())).delete()
