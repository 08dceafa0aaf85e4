"""Encryption at rest, under keys derived from the secret key."""

import base64
from functools import cache

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django.conf import settings
from django.utils.crypto import salted_hmac


class WrongSecretKey(Exception):
    def __init__(self) -> None:
        super().__init__(
            "The secret key is not the one that the stored credentials were encrypted with. "
            "Set TURNOUT_SECRET_KEY to that key, or restore secret.key in TURNOUT_HOME."
        )


def encrypt(data: bytes) -> str:
    return _cipher(settings.SECRET_KEY).encrypt(data).decode()


def decrypt(token: str) -> bytes:
    try:
        return _cipher(settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS).decrypt(token)
    except (InvalidToken, ValueError):  # the latter is for text outside ASCII
        raise WrongSecretKey from None


@cache
def _cipher(*secret_keys: str) -> MultiFernet:
    derived = (salted_hmac("turnout.at-rest", "", secret, algorithm="sha256").digest() for secret in secret_keys)
    return MultiFernet(Fernet(base64.urlsafe_b64encode(key)) for key in derived)
