"""The ASGI application: Django's own handler for the admin and the API, and a lean one for everything else."""

import os

from django.core.asgi import get_asgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "gateway.settings")
_django = get_asgi_application()

# These import models, so Django must be set up first.
from gateway.edge.application import Application  # noqa: E402
from gateway.server.door import Door  # noqa: E402

application = Application(Door(_django))
