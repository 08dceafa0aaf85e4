"""Celery and the merge probe."""

from gateway.settings.core import env

RUN_LIVE_PROBES = env.str("TURNOUT_RUN_LIVE_PROBES", "") == "1"
