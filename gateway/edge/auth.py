"""Client keys, checked against the snapshot."""

from typing import Any

from rest_framework.authentication import BaseAuthentication

from gateway.edge.client import Client
from gateway.models import hash_secret
from gateway.snapshot import Key
from providers.wire.errors import Category, Problem

_KEY_HEADERS = ("authorization", "x-api-key", "x-goog-api-key", "api-key")


class ClientKeyAuthentication(BaseAuthentication):
    def authenticate(self, request: Any) -> tuple[None, Key]:
        client: Client = request._request
        complaint = "No API key was given. Send a Turnout client key as `Authorization: Bearer KEY`."
        # Some clients send two, one of them a placeholder.
        for name in _KEY_HEADERS:
            if words := client.fields.get(name, "").split():
                key = client.node.snapshot.keys.get(hash_secret(words[-1]))
                if key is None:
                    complaint = "The API key is not one of this gateway's client keys."
                elif key.revoked:
                    raise Problem(Category.INVALID_KEY, "The API key has been revoked.")
                elif key.expires_at <= client.node.router.clock.now():
                    raise Problem(Category.INVALID_KEY, "The API key has expired.")
                else:
                    return None, key
        raise Problem(Category.INVALID_KEY, complaint)
