"""The tables of the providers app."""

from providers.models.connection import Connection, Limited, protocol_choices, provider_choices
from providers.models.editing import FileEntry, SentForm
from providers.models.profile import ADOPTED_SETTINGS, ModelProfile, QuirkSource, quirks_in_force
from providers.models.revision import Revision
from providers.models.state import Cooldown, HoldRow, LearnedRepair, LearnedWindow, Lockout, StoredToken

__all__ = [
    "ADOPTED_SETTINGS",
    "Connection",
    "Cooldown",
    "FileEntry",
    "HoldRow",
    "LearnedRepair",
    "LearnedWindow",
    "Limited",
    "Lockout",
    "ModelProfile",
    "QuirkSource",
    "Revision",
    "SentForm",
    "StoredToken",
    "protocol_choices",
    "provider_choices",
    "quirks_in_force",
]
