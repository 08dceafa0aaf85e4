"""Reasoning, with its issuer's name, packed to ride in another protocol's opaque field."""

import base64
from collections.abc import Sequence

import msgspec

from providers.wire.conversation import Reasoning
from providers.wire.json import dumps

# Nine bytes, so that every envelope starts with the same twelve characters in both base64 alphabets.
# It is base64 as a whole because Gemini's SDKs decode a signature and encode it again, URL-safe.
_MAGIC = b"turnout1:"
_PREFIX = base64.b64encode(_MAGIC).decode()
_read = msgspec.json.Decoder(tuple[Reasoning, ...]).decode


def seal(parts: Sequence[Reasoning]) -> str:
    """The text goes in too: clients drop or reflow visible reasoning, and a signature covers the exact words."""
    return base64.b64encode(_MAGIC + dumps(parts)).decode()


def is_sealed(opaque: object) -> bool:
    return isinstance(opaque, str) and opaque.startswith(_PREFIX)


def unseal(opaque: object) -> tuple[Reasoning, ...]:
    """Nothing, for a provider's own signature or a damaged envelope."""
    if not is_sealed(opaque):
        return ()
    try:
        return _read(base64.urlsafe_b64decode(f"{opaque}==")[len(_MAGIC) :])
    except (ValueError, msgspec.DecodeError, RecursionError):
        return ()
