"""The entry point of both `manage.py` and the installed `turnout` command."""

import os
import sys

import django
from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line
from django.db import OperationalError

from providers.secrets import WrongSecretKey

# These work on a new home, and after an upgrade, with no `migrate` first.
_MIGRATING = {"apply", "export", "probe_merge", "createsuperuser"}


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "gateway.settings"
    try:
        django.setup()
        if _MIGRATING.intersection(sys.argv[1:2]) and not {"-h", "--help"}.intersection(sys.argv):
            from gateway.server.database import prepare  # it imports models

            prepare()
        execute_from_command_line()
    except (ImproperlyConfigured, WrongSecretKey) as error:
        sys.exit(str(error))
    except OperationalError as error:
        sys.exit(f"The database cannot be used: {str(error).splitlines()[0]}")
