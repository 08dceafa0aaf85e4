"""The ASGI entry point."""

import os

from django.core.asgi import get_asgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "gateway.settings")
_django = get_asgi_application()

# These import models, so Django must be set up first.
from gateway.edge.admin_guard import AdminGuard  # noqa: E402
from gateway.edge.application import Application  # noqa: E402

application = Application(AdminGuard(_django))
