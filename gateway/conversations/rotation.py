"""Moves stored conversations to a new secret key."""

from gateway.conversations.models import StoredPiece, StoredResponse
from providers.secrets import WrongSecretKey, decrypt, encrypt


def renew_conversations() -> None:
    """Encrypts stored responses under the current secret key.

    What cannot be read is left as it is. It counts as not found, and goes when its retention ends.
    """
    for model in (StoredResponse, StoredPiece):
        rows = model.objects.exclude(encrypted="").order_by("id").values_list("id", "encrypted")
        for row_id, token in rows.iterator(chunk_size=50):
            try:
                model.objects.filter(id=row_id).update(encrypted=encrypt(decrypt(token)))
            except WrongSecretKey:
                continue
