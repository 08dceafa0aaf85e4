from typing import Any

from django.core.management import CommandParser

from evidence.management.commands import probe
from evidence.models import ProbeKind


class Command(probe.Command):
    help = "Finds out whether models need adjacent messages merged. It needs TURNOUT_RUN_LIVE_PROBES=1."

    def add_arguments(self, parser: CommandParser) -> None:
        self.add_targets_and_report(parser)

    def handle(self, *_: Any, **options: Any) -> None:
        super().handle(**options, kind=ProbeKind.MERGE, max_cost_usd=None)
