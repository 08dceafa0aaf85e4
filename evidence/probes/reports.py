"""Results as text. Each function takes rows in their usual order: `run.results.all()`, or those of many runs."""

import re
from collections.abc import Iterable, Sequence

import msgspec
from django.http import Http404, HttpResponse
from django.utils.http import content_disposition_header

from evidence.models import ProbeKind, ProbeResult
from evidence.probes.merge.readings import Evidence, Pair, evidence_in

_SHARED_FIELDS = (
    *("run", "kind", "target", "date", "commit", "provider", "connection", "model", "api_path", "scenario"),
    *("requests", "blocked", "status", "outcome", "stream_end", "input_tokens", "output_tokens", "notes"),
)
FIELDS: dict[str, tuple[str, ...]] = {
    ProbeKind.MERGE: (*_SHARED_FIELDS, "variant", "markers_ok"),
    ProbeKind.CAPABILITIES: (*_SHARED_FIELDS, "context_window", "cost_usd"),
}
JSON_LINES, MARKDOWN = "application/jsonl", "text/markdown"
NOT_ESTABLISHED = "No probe has run, so what the models do is not established."

_WHERE = ("Date", "Commit", "Provider/model", "Endpoint", "Scenario")
_COLUMNS = (*_WHERE, "Preserve", "Merge", "Notes", "Run", "Target")
_CAPABILITY_COLUMNS = (*_WHERE, "Outcome", "Context window", "Notes", "Run", "Target")
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")  # an underscore within a word is only text


def json_lines(results: Iterable[ProbeResult]) -> str:
    lines = ({name: row.serializable_value(name) for name in FIELDS[row.kind]} for row in results)
    return msgspec.json.Encoder().encode_lines(lines).decode()


def markdown(results: Iterable[ProbeResult]) -> str:
    """A table for each kind of probe that has rows."""
    of_merge, of_capabilities = _by_kind(results)
    merge_lines = [_line(found, pair) for found in evidence_in(of_merge) for pair in found.pairs if pair.rows]
    tables = ((_COLUMNS, merge_lines), (_CAPABILITY_COLUMNS, list(map(_capability_line, of_capabilities))))
    return "\n".join(_markdown_table(columns, lines) for columns, lines in tables if lines) or f"{NOT_ESTABLISHED}\n"


def _markdown_table(columns: Sequence[str], lines: list[list[str]]) -> str:
    escaped = [[_MARKUP.sub(r"\\\g<0>", cell) for cell in line] for line in lines]
    return "".join(f"| {' | '.join(line)} |\n" for line in (columns, ["---"] * len(columns), *escaped))


def _by_kind(results: Iterable[ProbeResult]) -> tuple[list[ProbeResult], list[ProbeResult]]:
    rows = list(results)
    return [row for row in rows if row.kind == ProbeKind.MERGE], [row for row in rows if row.kind != ProbeKind.MERGE]


def download(results: Iterable[ProbeResult], stem: str, suffix: str) -> HttpResponse:
    formats = {"jsonl": (json_lines, JSON_LINES), "md": (markdown, MARKDOWN)}
    if suffix not in formats:
        raise Http404
    render, media_type = formats[suffix]
    headers = {"content-disposition": content_disposition_header(True, f"{stem}.{suffix}")}
    return HttpResponse(render(results), f"{media_type}; charset=utf-8", headers=headers)


def plain_table(results: Iterable[ProbeResult]) -> str:
    """One run, for a terminal."""
    of_merge, of_capabilities = _by_kind(results)
    lines: list[tuple[str, ...]]
    if of_capabilities:
        lines = [("Target", "Scenario", "Outcome", "Notes")]
        lines += [(row.target, row.scenario, row.finding, row.notes) for row in of_capabilities]
    else:
        lines = [("Target", "Scenario", "Preserve", "Merge", "Reading")]
        for found in evidence_in(of_merge):
            lines += [(found.target, pair.scenario.name, *pair.outcomes, _remarks(pair)) for pair in found.pairs]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "".join("  ".join(map(str.ljust, line, widths)).rstrip() + "\n" for line in lines)


def short_commit(commit: str) -> str:
    digits, dash, mark = commit.partition("-")
    return digits[:10] + dash + mark


def _line(found: Evidence, pair: Pair) -> list[str]:
    first = pair.rows[0]
    return [*_where(first), *pair.outcomes, _remarks(pair), str(found.run_id), found.target]


def _capability_line(row: ProbeResult) -> list[str]:
    return [*_where(row), row.outcome, str(row.context_window or ""), row.notes, str(row.run_id), row.target]


def _where(row: ProbeResult) -> list[str]:
    return [f"{row.date:%Y-%m-%d}", short_commit(row.commit), f"{row.provider}/{row.model}", row.api_path, row.scenario]


def _remarks(pair: Pair) -> str:
    unmarked = [row.get_variant_display().lower() for row in pair.rows if row.markers_ok is False]
    markers = f"markers missing ({', '.join(unmarked)})" if unmarked else ""
    remarks = dict.fromkeys((pair.in_words, markers, *(row.notes for row in pair.rows)))
    return "; ".join(filter(None, remarks))
