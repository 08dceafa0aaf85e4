"""Logins, stored under a hash of their cookie, so that a copy of the database opens none."""

from typing import Any

from django.contrib.sessions.backends import db
from django.contrib.sessions.backends.base import SessionBase
from django.utils import timezone

from gateway.models import hash_secret


class SessionStore(db.SessionStore):
    def load(self) -> dict[str, Any]:
        current = self.model.objects.filter(expire_date__gt=timezone.now())
        if row := current.filter(session_key=_stored_key(self.session_key)).first():
            return self.decode(row.session_data)
        self._session_key = None  # as in every backend, so that a visitor cannot choose their own key
        return {}

    def exists(self, session_key: str) -> bool:
        return super().exists(_stored_key(session_key))

    def create_model_instance(self, data: dict[str, Any]) -> Any:
        row = super().create_model_instance(data)
        row.session_key = _stored_key(row.session_key)
        return row

    def delete(self, session_key: str | None = None) -> None:
        super().delete(_stored_key(session_key or self.session_key))

    # These call the methods above. The database backend's own would use the cookie as it is.
    aload, aexists, asave, adelete = SessionBase.aload, SessionBase.aexists, SessionBase.asave, SessionBase.adelete


def _stored_key(session_key: str | None) -> str:
    return hash_secret(session_key or "")[:40]  # the width of Django's column
