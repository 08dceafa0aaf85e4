"""The paths of the lean handler."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from django.urls import re_path, resolve

from gateway.edge import views
from providers.wire.protocols import CHAT, MESSAGES, RESPONSES

_GEMINI = r"^v1(?:beta)?/models/(?P<model>.+)"

urlpatterns = [
    re_path(r"^v1/chat/completions/?$", views.Generate.as_view(protocol=CHAT)),
    re_path(r"^v1/responses/?$", views.GenerateResponse.as_view(protocol=RESPONSES)),
    re_path(r"^v1/messages/?$", views.Generate.as_view(protocol=MESSAGES)),
    re_path(r"^v1/messages/count_tokens/?$", views.CountTokens.as_view(protocol=MESSAGES)),
    re_path(r"^v1/embeddings/?$", views.Embed.as_view(protocol=CHAT)),
    re_path(rf"{_GEMINI}:generateContent$", views.GenerateContent.as_view()),
    re_path(rf"{_GEMINI}:streamGenerateContent$", views.GenerateContent.as_view(stream=True)),
    re_path(rf"{_GEMINI}:countTokens$", views.CountContentTokens.as_view()),
    re_path(r"^v1(?:beta)?/models(?:/|/(?P<model>.+))?$", views.Models.as_view()),
    re_path(r"^health/?$", views.Health.as_view()),
    re_path(r"^ready/?$", views.Ready.as_view()),
    re_path(r"", views.Unknown.as_view()),
]


@lru_cache(maxsize=1024)
def view_for(path: str) -> tuple[Callable[..., Any], dict[str, str]]:
    match = resolve(path if path.startswith("/") else "/", urlconf=__name__)
    return match.func, match.kwargs
