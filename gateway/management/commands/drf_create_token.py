from argparse import ArgumentParser
from typing import Any

from django.contrib.auth.models import User
from django.core.management import BaseCommand, CommandError
from django.db import transaction

from gateway.models import StaffToken


class Command(BaseCommand):
    help = "Makes a staff token for the management API and /metrics, and prints it this once."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("username")
        parser.add_argument("-r", "--reset", action="store_true", help="also revoke the user's other tokens")

    @transaction.atomic
    def handle(self, *, username: str, reset: bool, **_: Any) -> None:
        if (user := User.objects.filter(username=username).first()) is None:
            raise CommandError(f"There is no user called {username!r}.")
        if reset:
            StaffToken.objects.filter(user=user).delete()
        self.stdout.write(f"Generated token {StaffToken.issue(user)} for user {username}")
