"""What a suite is given: the options of this run, and the upstream."""

from dataclasses import dataclass

from tests.bench.load import WrongReplies, measure
from tests.bench.report import progress
from tests.bench.workloads import WORKLOADS


@dataclass(frozen=True)
class Run:
    upstream_url: str
    seed: int
    quick: bool
    with_peers: bool

    def scaled(self, amount):
        """A duration or a count, cut down for a quick run."""
        return amount / 5 if self.quick else amount

    def measure(self, server, name, seconds, **options):
        progress(name)
        try:
            return measure(server, WORKLOADS[name](self.seed), self.scaled(seconds), **options)
        except WrongReplies as error:
            error.add_note(f"The workload was {name}.")
            raise
