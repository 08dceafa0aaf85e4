"""Learned repairs as rows, so that they survive a restart and reach other processes."""

import math
from collections.abc import Mapping
from datetime import UTC, datetime

import msgspec
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from providers.failures.repair.learned import Learned, Place
from providers.failures.repair.repairs import Repair
from providers.models import Connection, LearnedRepair, Revision
from providers.readable import RowReader
from providers.targets import split_target
from providers.wire.quirks import Quirks


def repair_in(row: LearnedRepair) -> Repair:
    """Raises an exception for a repair that this version cannot apply."""
    repair = msgspec.convert(row.repair, Repair)
    repair.applied_to(Quirks())
    return repair


def in_force() -> QuerySet[LearnedRepair]:
    return LearnedRepair.objects.exclude(expires_at__lt=timezone.now())


def described(row: LearnedRepair) -> str:
    """A stored repair in words, for the operator."""
    try:
        repair = repair_in(row)
    except (msgspec.ValidationError, TypeError):
        return "not readable by this version, and not in use"
    return f"{repair}, in requests with {' and '.join(repair.beside)}" if repair.beside else str(repair)


def load_repairs() -> dict[Place, Learned]:
    def read(row: LearnedRepair) -> tuple[Place, Learned]:
        expires = row.expires_at.timestamp() if row.expires_at else math.inf
        return Place(row.target, row.key, row.subject), Learned(repair_in(row), expires, row.connection.updated_at)

    return dict(RowReader().read(LearnedRepair.objects.select_related("connection").order_by("id"), read))


@transaction.atomic
def save_repairs(changes: Mapping[Place, Learned]) -> None:
    Revision.bump(Revision.REPAIRS)  # first, as it locks the counter and so makes processes write one at a time
    for (target, key, subject), (repair, expires, updated_at) in changes.items():
        name, model = split_target(target)
        # A connection that was edited meanwhile may be another server.
        if connection := Connection.objects.filter(name=name, updated_at=updated_at).first():
            place = {"connection": connection, "model": model, "key": key, "subject": subject}
            row = LearnedRepair.objects.filter(**place).first() or LearnedRepair(**place)
            if row.expires_at or not row.pk:
                row.expires_at = datetime.fromtimestamp(expires, UTC)
            row.repair = msgspec.to_builtins(repair)
            row.save()


def forget_expired_repairs() -> None:
    LearnedRepair.objects.filter(expires_at__lt=timezone.now()).delete()
