"""Where a combo's fallbacks are known to be unable to do what its leading target does."""

from django.http import HttpRequest

from evidence.probes.findings import TargetFindings, current_findings
from gateway.scorecard import combo_routes, leader_of, learned_windows
from providers.pages import may
from providers.upstream import Upstream

# By probe scenario or kind of content. `tools` and `image` are both.
_ABILITIES = {
    "system": "follow a system message",
    "tools": "call tools",
    "tool_result": "read a tool's result",
    "parallel_tools": "call several tools at once",
    "forced_tool": "call the tool that it is told to",
    "schema": "keep to a JSON schema",
    "image": "see images",
    "audio": "hear audio",
    "video": "watch video",
    "document": "read documents",
}
_MUCH_SMALLER = 0.8  # measured windows are not exact


def fallback_gaps(request: HttpRequest, combo: str) -> list[str]:
    """A sentence for each gap. A target is taken to be able to do whatever is not known to be beyond it."""
    route = combo_routes().get(combo)
    if not route or len(route.upstreams) < 2 or not (leader := leader_of(route)):
        return []
    findings = current_findings() if may(request, "evidence.view_proberesult") else {}
    learned = learned_windows() if may(request, "providers.view_learnedwindow") else {}

    def window_of(upstream: Upstream) -> int | None:
        found = findings.get(upstream.name)
        return learned.get(upstream.name) or (found and found.context_window) or upstream.context_window

    beyond_leader, window = _beyond(leader, findings.get(leader.name)), window_of(leader)
    gaps = []
    for other in route.upstreams:
        gaps += [
            f"{other.name} cannot {_ABILITIES[ability]}, {source}. {leader.name} has no such known limit."
            for ability, source in _beyond(other, findings.get(other.name)).items()
            if ability in _ABILITIES and ability not in beyond_leader
        ]
        if window and (theirs := window_of(other)) and theirs < window * _MUCH_SMALLER:
            gaps.append(f"{other.name} reads {theirs:,} tokens, and {leader.name} reads {window:,}.")
    return gaps


def _beyond(upstream: Upstream, found: TargetFindings | None) -> dict[str, str]:
    """What a target cannot do, and how that is known."""
    probed = {name: outcome for name, outcome in (found.outcomes if found else {}).items() if outcome != "supported"}
    by_settings: dict[str, str] = dict.fromkeys(upstream.quirks.unsupported_content, "by its settings")
    return by_settings | {name: f"as a probe found ({outcome})" for name, outcome in probed.items()}
