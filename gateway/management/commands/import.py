from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError

from gateway.config import ConfigError
from gateway.config.export import as_yaml
from gateway.config.litellm import import_litellm
from gateway.config.variables import names_in


class Command(BaseCommand):
    help = "Prints another gateway's config as a file for `apply`, and lists on standard error what it could not carry."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("format", choices=["litellm"])
        parser.add_argument("file", metavar="FILE", type=Path)

    def handle(self, *, file: Path, **_: Any) -> None:
        try:
            config, notes = import_litellm(file)
        except ConfigError as error:
            raise CommandError(str(error)) from None
        for note in notes:
            self.stderr.write(str(note), style_func=str)
        if not config["combos"]:
            raise CommandError("The file has no model that can be carried.")
        text = as_yaml(config)
        if needed := names_in(text):
            self.stdout.write(f"# Applying this file needs these variables: {', '.join(needed)}")
        self.stdout.write(text)
