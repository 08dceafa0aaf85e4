"""Markdown on standard output, and progress on standard error."""

import sys
from dataclasses import dataclass

COST_COLUMNS = ["CPU per request (ms)", "Requests/s", "p50 (ms)", "p99 (ms)", "Peak MB (serving / tree)"]


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str = ""  # or "share", for a fraction of a peer's figure

    def row(self):
        return [self.name, f"1/{figure(1 / self.value)}" if self.unit == "share" else figure(self.value) + self.unit]


def figure(value, digits=3):
    """That many significant digits, or the whole number."""
    return f"{value:,.0f}" if abs(value) >= 10 ** (digits - 1) else f"{value:.{digits}g}"


def megabytes(memory):
    return f"{memory.serving:,.0f} / {memory.tree:,.0f}"


def cost_cells(measurement):
    outcome = measurement.outcome
    rate = len(outcome.latencies) / outcome.seconds
    return [measurement.cpu_ms, rate, outcome.latency_ms(0.5), outcome.latency_ms(0.99), megabytes(measurement.peak)]


def heading(text):
    paragraph(f"## {text}")


def paragraph(text):
    progress("")
    print(f"{text}\n", flush=True)


def table(columns, rows):
    lines = [columns, ["---"] * len(columns), *rows]
    paragraph("\n".join(f"| {' | '.join(map(_cell, line))} |" for line in lines))


def figures(*entries):
    table(["Measure", "Result"], [entry.row() for entry in entries])


def progress(text):
    if sys.stderr.isatty():
        print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)


def _cell(value):
    return value.replace("|", r"\|") if isinstance(value, str) else figure(value)
