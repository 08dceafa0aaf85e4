"""The sidebar. A link shows only to those who may follow it."""

from typing import Any

from django.http import HttpRequest
from django.urls import reverse

from gateway.admin.playground import PERMISSION as PLAYGROUND_PERMISSION
from gateway.scorecard import PERMISSION as SCORECARD_PERMISSION
from providers.pages import may

Link = tuple[str, str, str, str]  # title, icon, URL name, permission


def _list(title: str, icon: str, model: str) -> Link:
    app, name = model.split(".")
    return title, icon, f"admin:{app}_{name}_changelist", f"{app}.view_{name}"


_GROUPS: dict[str, list[Link]] = {
    "": [("Dashboard", "dashboard", "admin:index", ""), ("Playground", "chat", "playground", PLAYGROUND_PERMISSION)],
    "Set-up": [
        _list("Connections", "cable", "providers.connection"),
        _list("Model profiles", "tune", "providers.modelprofile"),
        _list("Combos", "alt_route", "combos.combo"),
        _list("Client keys", "key", "gateway.clientkey"),
    ],
    "Traffic": [
        ("Scorecard", "leaderboard", "scorecard", SCORECARD_PERMISSION),
        _list("Request log", "receipt_long", "evidence.requestlog"),
        _list("Daily usage", "payments", "evidence.dailyusage"),
        _list("Cooldowns", "ac_unit", "providers.cooldown"),
        _list("Lockouts", "lock_clock", "providers.lockout"),
        _list("Learned repairs", "build", "providers.learnedrepair"),
        _list("Learned windows", "content_cut", "providers.learnedwindow"),
    ],
    "Probes": [
        _list("Evidence", "fact_check", "evidence.proberesult"),
        _list("Schedules", "schedule", "evidence.probeschedule"),
        _list("Runs", "science", "evidence.proberun"),
    ],
    "Staff": [
        _list("Users", "person", "auth.user"),
        _list("Groups", "group", "auth.group"),
        _list("API tokens", "token", "gateway.stafftoken"),
        ("API reference", "api", "api-docs", ""),
        _list("History", "history", "admin.logentry"),
    ],
}


def navigation(request: HttpRequest) -> list[dict[str, Any]]:
    return [
        {
            "title": group,
            "collapsible": group == "Staff",
            "items": [
                {"title": title, "icon": icon, "link": reverse(url_name)}
                for title, icon, url_name, permission in links
                if not permission or may(request, permission)
            ],
        }
        for group, links in _GROUPS.items()
    ]
