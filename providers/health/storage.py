"""Holds as rows, so that they survive a restart and reach other processes."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from django.db import transaction
from django.utils import timezone

from providers.health.holds import EVERY_KEY, EVERY_MODEL, Change, Hold, HoldKey
from providers.models import Connection, Cooldown, HoldRow, Lockout, Revision
from providers.readable import RowReader
from providers.wire.errors import Category

FORGOTTEN_AFTER = timedelta(hours=1)  # past its end with no trial: nobody calls that target any more


def load_holds() -> dict[HoldKey, Hold]:
    read = RowReader().read
    cooldowns = read(
        Cooldown.objects.select_related("connection"),
        lambda row: (((row.connection.name, EVERY_MODEL), EVERY_KEY), _hold(row)),
    )
    lockouts = read(
        Lockout.objects.select_related("connection"),
        lambda row: (((row.connection.name, row.model), row.key), _hold(row)),
    )
    return dict(cooldowns + lockouts)


@transaction.atomic
def save_holds(changes: Mapping[HoldKey, Change]) -> None:
    # First, because it locks the counter: processes then write one at a time, and each reloads the outcome.
    Revision.bump(Revision.HOLDS)
    for ((name, model), whom), (hold, cleared, updated_at) in changes.items():
        # A connection that was edited meanwhile is no longer the one that failed.
        connection = Connection.objects.filter(name=name, updated_at=updated_at).first()
        if connection is None:
            continue
        manager, key = (Lockout.objects, {"model": model, "key": whom}) if model else (Cooldown.objects, {})
        rows = manager.filter(connection=connection, **key)
        if cleared:
            rows.filter(since__lte=_moment(hold.since)).delete()
        elif not rows.filter(binding=True, until__gt=_moment(hold.until if hold.binding else hold.since)).exists():
            manager.update_or_create(_fields(hold), None, connection=connection, **key)


def forget_old_holds() -> None:
    for manager in (Cooldown.objects, Lockout.objects):
        manager.filter(until__lt=timezone.now() - FORGOTTEN_AFTER).delete()


def _hold(row: HoldRow) -> Hold:
    return Hold(
        row.until.timestamp(), row.since.timestamp(), row.level, row.binding, Category(row.category), row.reason
    )


def _fields(hold: Hold) -> dict[str, object]:
    return vars(hold) | {"until": _moment(hold.until), "since": _moment(hold.since)}


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
