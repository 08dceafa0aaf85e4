"""The request log."""

from django.core.exceptions import ImproperlyConfigured

from gateway.settings.environment import text

_days = text("TURNOUT_LOG_RETENTION_DAYS") or "30"
if not (_days.isdecimal() and 1 <= int(_days) <= 36_500):
    raise ImproperlyConfigured(f"TURNOUT_LOG_RETENTION_DAYS must be a whole number from 1 to 36500, not {_days!r}.")
LOG_RETENTION_DAYS = int(_days)
