"""Results as text. Each function takes rows in their usual order: `run.results.all()`, or those of many runs."""

import re
from collections.abc import Iterable

import msgspec
from django.http import Http404, HttpResponse
from django.utils.http import content_disposition_header

from evidence.models import ProbeResult
from evidence.probes.readings import Evidence, Pair, evidence_in

FIELDS = (
    *("date", "commit", "provider", "connection", "model", "api_path", "scenario", "variant", "requests", "blocked"),
    *("status", "outcome", "stream_end", "markers_ok", "input_tokens", "output_tokens", "notes"),
)
JSON_LINES, MARKDOWN = "application/jsonl", "text/markdown"
NOT_ESTABLISHED = "No probe has run, so whether merging is needed is not established."

_COLUMNS = ("Date", "Commit", "Provider/model", "Endpoint", "Scenario", "Preserve", "Merge", "Notes")
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")  # an underscore within a word is only text


def json_lines(results: Iterable[ProbeResult]) -> str:
    return (
        msgspec.json.Encoder().encode_lines({name: getattr(row, name) for name in FIELDS} for row in results).decode()
    )


def markdown(results: Iterable[ProbeResult]) -> str:
    lines = [_line(found, pair) for found in evidence_in(results) for pair in found.pairs if pair.rows]
    if not lines:
        return f"{NOT_ESTABLISHED}\n"
    escaped = [[_MARKUP.sub(r"\\\g<0>", cell) for cell in line] for line in lines]
    return "".join(f"| {' | '.join(line)} |\n" for line in (_COLUMNS, ["---"] * len(_COLUMNS), *escaped))


def download(results: Iterable[ProbeResult], stem: str, suffix: str) -> HttpResponse:
    formats = {"jsonl": (json_lines, JSON_LINES), "md": (markdown, MARKDOWN)}
    if suffix not in formats:
        raise Http404
    render, media_type = formats[suffix]
    headers = {"content-disposition": content_disposition_header(True, f"{stem}.{suffix}")}
    return HttpResponse(render(results), f"{media_type}; charset=utf-8", headers=headers)


def plain_table(results: Iterable[ProbeResult]) -> str:
    lines = [("Target", "Scenario", "Preserve", "Merge", "Reading")]
    for found in evidence_in(results):
        lines += [(found.target, pair.scenario.name, *pair.outcomes, _remarks(pair)) for pair in found.pairs]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "".join("  ".join(map(str.ljust, line, widths)).rstrip() + "\n" for line in lines)


def short_commit(commit: str) -> str:
    digits, dash, mark = commit.partition("-")
    return digits[:10] + dash + mark


def _line(found: Evidence, pair: Pair) -> list[str]:
    first = pair.rows[0]
    connection = f"connection {found.connection}" if found.connection not in ("", found.provider) else ""
    return [
        f"{first.date:%Y-%m-%d}",
        short_commit(first.commit),
        f"{found.provider}/{found.model}",
        first.api_path,
        pair.scenario.name,
        *pair.outcomes,
        "; ".join(filter(None, (_remarks(pair), connection))),
    ]


def _remarks(pair: Pair) -> str:
    unmarked = [row.get_variant_display().lower() for row in pair.rows if row.markers_ok is False]
    markers = f"markers missing ({', '.join(unmarked)})" if unmarked else ""
    remarks = dict.fromkeys((pair.in_words, markers, *(row.notes for row in pair.rows)))
    return "; ".join(filter(None, remarks))
