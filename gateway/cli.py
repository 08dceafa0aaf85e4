"""The entry point of both `manage.py` and the installed `turnout` command."""

import os

from django.core.management import execute_from_command_line


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "gateway.settings"
    execute_from_command_line()
