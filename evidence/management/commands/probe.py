import math
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError, CommandParser

from evidence.models import ProbeKind, ProbeRun
from evidence.models.probes import DEFAULT_MAX_COST_USD
from evidence.probes import reports
from evidence.probes.runner import carry_out
from evidence.probes.runs import COMMAND, HOW_TO_OPT_IN, open_run


class Command(BaseCommand):
    help = "Finds out what models really do, by sending them test requests. It needs TURNOUT_RUN_LIVE_PROBES=1."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--kind",
            choices=ProbeKind.values,
            default=ProbeKind.MERGE.value,
            help="merge: whether adjacent messages must be joined (the default); "
            "capabilities: tools, schemas, images and the context window",
        )
        self.add_targets_and_report(parser)
        parser.add_argument(
            "--max-cost-usd",
            type=float,
            metavar="USD",
            help=f"the most that a capability probe may spend on each target (default: {DEFAULT_MAX_COST_USD})",
        )

    def add_targets_and_report(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--targets",
            metavar="LIST",
            help="provider/model or connection/model, separated by commas (default: TURNOUT_PROBE_TARGETS)",
        )
        parser.add_argument(
            "--report",
            metavar="FILE",
            help="write JSON Lines here, or Markdown if the name ends in .md (default: TURNOUT_PROBE_REPORT)",
        )

    def handle(self, *_: Any, **options: Any) -> None:
        kind, targets, report, max_cost = (options[name] for name in ("kind", "targets", "report", "max_cost_usd"))
        if max_cost is not None and kind == ProbeKind.MERGE:
            raise CommandError("--max-cost-usd is for --kind capabilities. The merge probe sends 8 short requests.")
        if max_cost is not None and not 0 <= max_cost < math.inf:
            raise CommandError("--max-cost-usd must be a number, 0 or more.")
        if not settings.RUN_LIVE_PROBES:
            return self.stdout.write(f"Skipped. {HOW_TO_OPT_IN}")
        targets = settings.PROBE_TARGETS if targets is None else targets
        if not targets.strip():
            raise CommandError("No targets were given. Name them with --targets or in TURNOUT_PROBE_TARGETS.")
        file = _writable(name) if (name := report or settings.PROBE_REPORT) else None

        run = open_run(targets, COMMAND, kind=kind, max_cost_usd=max_cost)
        try:
            carry_out(run, self._say)
        except KeyboardInterrupt:
            run.message = "Interrupted."
        self._report(run, file)
        if run.status != ProbeRun.Status.FINISHED:
            raise CommandError(run.message)
        if run.message:
            self.stderr.write(run.message)
        return None

    def _say(self, line: str) -> None:
        self.stdout.write(line)
        self.stdout.flush()

    def _report(self, run: ProbeRun, file: Path | None) -> None:
        if not (results := list(run.results.all())):
            return
        self._say(f"\n{reports.plain_table(results)}\n{run}, at commit {reports.short_commit(run.commit)}.")
        if file:
            render = reports.markdown if file.suffix.lower() == ".md" else reports.json_lines
            file.write_text(render(results), encoding="utf-8")
            self._say(f"The report is in {file}.")


def _writable(name: str) -> Path:
    """Checks, before any request is paid for, that the report can be written. An earlier report is kept."""
    file = Path(name).expanduser()
    try:
        existed = file.exists()
        file.parent.mkdir(parents=True, exist_ok=True)
        file.open("a").close()
    except OSError as error:
        raise CommandError(f"The report cannot be written to {file}: {error.strerror}.") from None
    if not existed:
        file.unlink()
    return file
