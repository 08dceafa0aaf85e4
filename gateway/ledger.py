"""Admits each request against its key's limits, and settles and logs it when it is over."""

from collections.abc import Sequence
from dataclasses import dataclass

from evidence.records import RequestRecord
from gateway.shared import Shared
from gateway.snapshot import Key
from providers.clock import Clock
from providers.upstream import Upstream


@dataclass
class Demand:
    """What a request could use."""

    input_tokens: int  # an estimate
    max_output_tokens: int | None  # the request's own limit; 0 for embeddings
    upstreams: Sequence[Upstream]  # all priced, if the key has a budget
    choices: int = 1
    billed_attempts: int = 1  # more with reask


class Ticket:
    pass


class Ledger:
    def __init__(self, shared: Shared | None, clock: Clock) -> None:
        self.records: list[RequestRecord] = []

    async def start(self) -> None: ...

    async def stop(self) -> None: ...

    async def flush(self) -> None:
        """Returns when all that was settled is in the database."""

    async def admit(self, key: Key, demand: Demand | None) -> Ticket | None:
        """Raises a Problem. With no demand, only the request itself is counted."""
        return None

    def settle(self, ticket: Ticket | None, record: RequestRecord) -> None:
        """Called once for each authenticated request, admitted or not, and even while it is being cancelled."""
        self.records.append(record)
