"""The Celery app. Its worker is started as

    python -m celery -q -A gateway.celery worker -B --pool solo --without-heartbeat --without-mingle --without-gossip

The last three options halve an idle worker's CPU and the time that it takes to stop. Beat is a child process of the
worker, so whoever kills the worker must kill its process group. Any number of both may share a database and broker.
"""

import os

from celery import Celery
from django.conf import settings

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "gateway.settings")
# Django's checks would load every view into the worker, which serves none.
os.environ.setdefault("CELERY_SKIP_CHECKS", "1")

if not settings.REDIS_URL:
    settings.BROKER_FOLDER.mkdir(exist_ok=True)

app = Celery("turnout", include=["evidence.tasks"])
app.config_from_object(settings, namespace="CELERY")
