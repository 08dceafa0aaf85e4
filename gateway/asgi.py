"""The ASGI application: Django's own handler for the admin and the API, and a lean one for everything else."""

import os

from django.core.asgi import get_asgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "gateway.settings")
_django = get_asgi_application()

from gateway.edge.application import Application  # noqa: E402  (it imports models, so Django must be set up first)

application = Application(_django)
