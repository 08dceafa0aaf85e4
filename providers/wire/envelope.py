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
    """Packs reasoning into an envelope.

    The text goes in too, as clients reflow it and a signature covers it exactly.
    """
    return base64.b64encode(_MAGIC + dumps(parts)).decode()


def is_sealed(opaque: object) -> bool:
    return isinstance(opaque, str) and opaque.startswith(_PREFIX)


def unseal(opaque: object) -> tuple[Reasoning, ...]:
    """The reasoning in an envelope. A provider's own signature or a damaged envelope gives none."""
    if not is_sealed(opaque):
        return ()
    try:
        return _read(base64.urlsafe_b64decode(f"{opaque}==")[len(_MAGIC) :])
    except (ValueError, msgspec.DecodeError, RecursionError):
        return ()
