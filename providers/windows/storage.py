"""Learned windows as rows, so that they survive a restart and reach other processes."""

import logging
from collections.abc import Mapping
from datetime import UTC, datetime

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from providers.models import Connection, LearnedWindow, Revision
from providers.readable import RowReader
from providers.targets import split_target
from providers.windows.learned import Place, Window

_HOW_TO_RAISE = {
    "ollama": "Start Ollama with a larger OLLAMA_CONTEXT_LENGTH, or set num_ctx in the model's Modelfile.",
    "llamacpp": "Start llama-server with a larger --ctx-size, which its --parallel slots may share.",
    "lmstudio": "Load the model in LM Studio with a larger context length.",
}
_ON_ANY_SERVER = "Raise the context length on the server. If it is Ollama, set OLLAMA_CONTEXT_LENGTH or num_ctx."
logger = logging.getLogger(__name__)


def how_to_raise(provider: str) -> str:
    return _HOW_TO_RAISE.get(provider, _ON_ANY_SERVER)


def windows_in_force() -> QuerySet[LearnedWindow]:
    return LearnedWindow.objects.filter(expires_at__gt=timezone.now()).select_related("connection")


def load_windows() -> dict[Place, Window]:
    def read(row: LearnedWindow) -> tuple[Place, Window]:
        return (row.target, row.key), Window(row.tokens, row.expires_at.timestamp(), row.connection.updated_at)

    return dict(RowReader().read(windows_in_force(), read))


@transaction.atomic
def save_windows(changes: Mapping[Place, Window]) -> None:
    Revision.bump(Revision.WINDOWS)  # first, as it locks the counter and so makes processes write one at a time
    LearnedWindow.objects.filter(expires_at__lt=timezone.now()).delete()
    for (target, key), (tokens, expires, updated_at) in changes.items():
        name, model = split_target(target)
        # A connection that was edited meanwhile may be another server.
        if connection := Connection.objects.filter(name=name, updated_at=updated_at).first():
            values = {"tokens": tokens, "expires_at": datetime.fromtimestamp(expires, UTC)}
            _, is_new = LearnedWindow.objects.update_or_create(values, connection=connection, model=model, key=key)
            if is_new and expires:
                advice = how_to_raise(connection.provider)
                logger.warning("%s silently cuts prompts to about %d tokens. %s", target, tokens, advice)
