from typing import Any

from django.core.management import BaseCommand

from gateway.config import export_config


class Command(BaseCommand):
    help = "Prints the current set-up as a config file, without secrets."
    requires_system_checks = []

    def handle(self, **_: Any) -> None:
        self.stdout.write(export_config())
