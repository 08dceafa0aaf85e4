"""Deletes old rows of the request log. Totals are never pruned."""

import time
from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from evidence.models import RequestLog

ROWS_AT_A_TIME = 2000
PAUSE_SECONDS = 0.05  # SQLite has one lock and no queue for it, so other writers need gaps to get a turn


def prune() -> int:
    """Returns the number of rows deleted. None of them is read into this process."""
    cutoff = timezone.now() - timedelta(days=settings.LOG_RETENTION_DAYS)
    oldest = RequestLog.objects.filter(started_at__lt=cutoff).order_by("started_at").values("pk")[:ROWS_AT_A_TIME]
    total = 0
    # `delete()` would load each row as soon as anything listens for the deletion of any model.
    while deleted := RequestLog.objects.filter(pk__in=oldest)._raw_delete(oldest.db):
        total += deleted
        time.sleep(PAUSE_SECONDS)
    return total
