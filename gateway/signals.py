"""Tells every process of a change, by whichever route it was made."""

from django.db.models.signals import post_delete, post_save

from combos.models import Combo, Target
from gateway.models import ClientKey
from providers.models import Connection, Cooldown, Lockout, ModelProfile, Revision


def config_changed(**_: object) -> None:
    Revision.bump(Revision.CONFIG)


def holds_changed(**_: object) -> None:
    Revision.bump(Revision.HOLDS)


def connection_edited(instance: Connection, created: bool, **_: object) -> None:
    """Clears an edited connection's holds, which may be about its old credential or address."""
    if not created:
        Cooldown.objects.filter(connection=instance).delete()
        Lockout.objects.filter(connection=instance).delete()


for signal in (post_save, post_delete):
    for config_model in (Connection, ModelProfile, Combo, Target, ClientKey):
        signal.connect(config_changed, config_model)
    for hold_model in (Cooldown, Lockout):
        signal.connect(holds_changed, hold_model)
post_save.connect(connection_edited, Connection)
