"""Saves drafts that have no faults."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

from django.db.models import Model

from gateway.config.drafts import Draft
from providers.models import Revision


def write(drafts: Sequence[Draft[Any]], pruned: Iterable[Model] = ()) -> None:
    # Deletions come first, since a new key may take over a pruned one's secret.
    for model, rows in _by_model(chain(pruned, *(draft.related_to_delete for draft in drafts))):
        model._default_manager.filter(pk__in=[row.pk for row in rows]).delete()
    for draft in drafts:
        if draft.must_save:  # saving a connection clears its holds, and any save makes every process reload
            draft.row.save()
    related = [row for draft in drafts for row in draft.related_to_save]
    new = [row for row in related if row.pk is None]
    for row in related:
        if row.pk is not None:
            row.save()
    for model, rows in _by_model(new):
        model._default_manager.bulk_create(rows)
        Revision.bump(Revision.CONFIG)


def _by_model(rows: Iterable[Model]) -> Iterable[tuple[type[Model], list[Model]]]:
    groups = defaultdict(list)
    for row in rows:
        groups[type(row)].append(row)
    return groups.items()
