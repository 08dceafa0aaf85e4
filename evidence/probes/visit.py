"""One target's turn in a run: sends its requests, keeps its budget, and writes its rows."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from evidence.models import ProbeResult, ProbeRun
from evidence.probes import runs
from evidence.probes.sending import ProbeCall, send
from evidence.probes.targets import ProbeTarget
from providers.prices import Price
from providers.upstream import Upstream
from providers.wire.json import Json
from providers.wire.quirks import Quirks

T = TypeVar("T")
Progress = Callable[[str], object]
Step = tuple[str, str]  # a scenario and its variant, which make one row


class Stopped(Exception):
    """The run was cancelled, or this process stalled for so long that the run was marked as dead."""


@dataclass
class Budget:
    """What one target may cost. A request is sent only if its highest possible cost fits in what is left."""

    limit: float | None
    price: Price | None = None
    spent: float = 0.0

    @property
    def refusal(self) -> str:
        return f"the next request could take the cost past max_cost_usd (${self.limit:g})"

    def allows(self, most_input: int, most_output: int) -> bool:
        if self.limit is None or self.price is None:
            return True
        return self.spent + self.price.most(most_input, most_output) <= self.limit

    def charge(self, sent: ProbeCall, most_input: int, most_output: int) -> float | None:
        """Books a request: nothing if it was refused, and the most that it could cost if it reported no usage."""
        if self.price is None:
            return None
        attempt, usage = sent.attempt, sent.attempt.decoder.usage
        if attempt.status and attempt.status >= 300:
            return 0.0
        is_counted = sent.input_tokens and usage.output is not None and not attempt.failure
        cost = self.price.cost(usage) if is_counted else self.price.most(most_input, most_output)
        self.spent += cost
        return cost


class Visit:
    def __init__(self, run: ProbeRun, target: ProbeTarget, steps: Sequence[Step], progress: Progress) -> None:
        self.run, self.target = run, target
        self.budget = Budget(run.max_cost_usd)
        self._steps_left = list(steps)
        self._progress = progress

    def send(self, step: str, upstream: Upstream, quirks: Quirks, body: Json, most_input: int) -> ProbeCall:
        """Sends one Chat request, in the upstream's protocol. Raises a Problem if that cannot carry it."""
        runs.report_step(self.run, f"{self.target}: {step}")
        most_output = body["max_tokens"]
        sent = self.wait_for(send(upstream, quirks, body))
        sent.cost_usd = self.budget.charge(sent, most_input, most_output)
        return sent

    def wait_for(self, request: Coroutine[Any, Any, T]) -> T:
        """Runs a request, with heartbeats. The event loop pauses for each, since the ORM may not run inside one."""
        with asyncio.Runner() as runner:
            try:
                task = None
                while runs.heartbeat(self.run):
                    task = task or runner.get_loop().create_task(request)
                    runner.run(asyncio.wait([task], timeout=runs.HEARTBEAT_SECONDS))
                    if task.done():
                        return task.result()
            finally:
                if task is None:
                    request.close()
        raise Stopped

    def record(self, scenario: str, variant: str = "", sent: Sequence[ProbeCall] = (), **fields: Any) -> ProbeResult:
        """Writes the row of one step, which sums up the requests that were `sent` for it."""
        row = self._write((scenario, variant), sent, fields)
        self._progress(f"{row}: {row.finding}")
        return row

    def record_rest(self, outcome: str, why: str) -> None:
        """Writes a row for each step that is left, with nothing sent."""
        for step in list(self._steps_left):
            self._write(step, (), {"outcome": outcome, "notes": why})
        self._progress(f"{self.target}: {outcome} ({why})")

    def _write(self, step: Step, sent: Sequence[ProbeCall], fields: dict[str, Any]) -> ProbeResult:
        self._steps_left.remove(step)
        target = self.target
        return self.run.results.create(
            kind=self.run.kind,
            commit=self.run.commit,
            provider=target.provider.id,
            connection=target.connection.name if target.connection else "",
            model=target.model,
            api_path=sent[-1].api_path if sent else target.api_path,
            scenario=step[0],
            variant=step[1],
            requests=sum(each.transport.requests for each in sent),
            blocked=sum(each.transport.blocked for each in sent),
            status=sent[-1].attempt.status if sent else None,
            stream_end=sent[-1].stream_end if sent else "",
            input_tokens=_total([each.input_tokens for each in sent]),
            output_tokens=_total([each.output_tokens for each in sent]),
            cost_usd=_total([each.cost_usd for each in sent]),
            **fields,
        )


def _total(figures: Sequence[float | None]) -> Any:
    known = [figure for figure in figures if figure is not None]
    return sum(known) if known else None
