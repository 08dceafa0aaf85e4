"""Django settings, one module per concern. Operators set environment variables, never these files."""

from gateway.settings.admin import *  # noqa: F403
from gateway.settings.api import *  # noqa: F403
from gateway.settings.core import *  # noqa: F403
from gateway.settings.public import *  # noqa: F403
from gateway.settings.tasks import *  # noqa: F403
