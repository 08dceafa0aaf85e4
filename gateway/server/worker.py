"""The Celery worker, with beat."""

import logging
import threading
import time
import warnings

from celery.beat import Service
from celery.exceptions import SecurityWarning
from celery.signals import worker_ready
from django.db import connection

from gateway.celery import app

BEAT_PAUSE_SECONDS = 15
logger = logging.getLogger(__name__)


def run_worker() -> None:
    warnings.filterwarnings("ignore", category=SecurityWarning)  # as root, it advises an option that `serve` lacks
    beat = threading.Thread(target=_keep_beating, name="turnout-beat", daemon=True)
    worker_ready.connect(lambda **_: beat.start(), weak=False)
    app.start(["--quiet", "worker", "--pool=solo", "--without-heartbeat", "--without-mingle", "--without-gossip"])


def _keep_beating() -> None:
    """Celery's own `--beat` costs a second process, and nothing restarts that when a database outage ends it."""
    while True:
        try:
            Service(app).start()
        except Exception as error:
            logger.warning("The scheduler stopped, and restarts in %d s: %s", BEAT_PAUSE_SECONDS, error)
        connection.close()
        time.sleep(BEAT_PAUSE_SECONDS)
