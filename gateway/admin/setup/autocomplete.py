"""Suggestions for any field that takes a model's name."""

from collections.abc import Iterator
from itertools import islice

from django.http import HttpRequest, JsonResponse

from combos.models import Combo
from providers.http import demo
from providers.models import Connection, ModelProfile
from providers.pages import may

_MOST = 200


def suggestions(request: HttpRequest) -> JsonResponse:
    """The names that contain `q`. With `connection` (an id), only that connection's bare model names."""
    typed, only = request.GET.get("q", "").strip().lower(), request.GET.get("connection", "")
    names = (model for _, model in _models(request, int(only[:18]))) if only.isdecimal() else _targets(request)
    return JsonResponse({"names": list(islice((name for name in names if typed in name.lower()), _MOST))})


def _targets(request: HttpRequest) -> Iterator[str]:
    if request.GET.get("combos") != "no" and may(request, "combos.view_combo"):
        yield from Combo.objects.values_list("name", flat=True)
    yield from (f"{connection}/{model}" for connection, model in _models(request))


def _models(request: HttpRequest, connection_id: int | None = None) -> Iterator[tuple[str, str]]:
    if not may(request, "providers.view_connection"):
        return
    profiled: dict[int, list[str]] = {}
    for owner, model in ModelProfile.objects.values_list("connection", "name"):
        profiled.setdefault(owner, []).append(model)
    connections = Connection.objects.filter(pk=connection_id) if connection_id else Connection.objects.all()
    for pk, name, provider, listed in connections.values_list("pk", "name", "provider", "listed_models"):
        models = {*profiled.get(pk, ()), *(demo.MODELS if provider == "demo" else listed)}
        yield from ((name, model) for model in sorted(models))
