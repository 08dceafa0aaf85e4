"""The entry point of both `manage.py` and the installed `turnout` command."""

import os
import sys

import django
from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line
from django.db import OperationalError

from gateway.server.imports import set_up_lean
from providers.secrets import WrongSecretKey

# These work on a new home, and after an upgrade, with no `migrate` first.
_MIGRATING = {"apply", "export", "probe_merge", "createsuperuser", "loaddata"}


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "gateway.settings"
    command, *arguments = sys.argv[1:] or ["help"]
    try:
        (set_up_lean if command == "serve" else django.setup)()
        if command in _MIGRATING and not {"-h", "--help"}.intersection(arguments):
            from gateway.server.database import migrate, prepare  # it imports models

            # Checking the secret key decrypts credentials, which a probe may not do before its opt-in is checked.
            migrate() if command == "probe_merge" else prepare()
        execute_from_command_line()
    except (ImproperlyConfigured, WrongSecretKey) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
    except OperationalError as error:
        sys.exit(f"The database cannot be used: {str(error).splitlines()[0]}")
