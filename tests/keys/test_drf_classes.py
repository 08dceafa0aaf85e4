import pytest
from django.core.cache import cache
from django.urls import resolve, reverse
from rest_framework.permissions import BasePermission
from rest_framework.throttling import SimpleRateThrottle

from gateway.edge.access import ClientKeyAuthentication
from gateway.edge.base import AsyncAPIView
from gateway.edge.views import InferenceView
from tests.routing.helpers import refusal
from tests.support.clients import http_client
from tests.support.gateway import KEY


class DenyAll(BasePermission):
    def has_permission(self, request, view):
        return False


class DenySmart(BasePermission):
    message = "Not that one."

    def has_object_permission(self, request, view, route):
        return route.name != "smart"


class OneAMinute(SimpleRateThrottle):
    rate = "1/minute"

    def get_cache_key(self, request, view):
        return f"{request.user.name}-{self.get_ident(request)}"


class KeyInAnotherHeader(ClientKeyAuthentication):
    def authenticate(self, request):
        request.headers["authorization"] = request.META.get("HTTP_X_BADGE", "")
        return super().authenticate(request)


def test_the_paths_are_in_the_root_urlconf():
    assert issubclass(resolve("/v1/messages").func.cls, InferenceView)
    assert reverse("chat") == "/v1/chat/completions"


def test_a_permission_class_can_refuse_everything(gateway, upstream, sdk, monkeypatch):
    gateway.route(upstream)
    monkeypatch.setattr(AsyncAPIView, "permission_classes", [DenyAll])
    assert refusal(sdk).status == 403
    assert http_client().get(f"{gateway.url}/v1/models", headers={"x-api-key": KEY}).status_code == 403
    assert not upstream.requests


def test_model_access_is_an_object_permission(gateway, upstream, monkeypatch):
    gateway.route(upstream)
    monkeypatch.setattr(AsyncAPIView, "permission_classes", [DenySmart])
    refused = gateway.client().post("smart")
    assert (refused.status_code, refused.json()["error"]["message"]) == (403, "Not that one.")
    assert gateway.client().post("a/m").status_code == 200
    assert [(row.model, row.status) for row in gateway.log()] == [("smart", 403), ("a/m", 200)]


def test_one_of_drfs_own_throttles_works(gateway, upstream, monkeypatch):
    gateway.route(upstream)
    cache.clear()
    monkeypatch.setattr(InferenceView, "throttle_classes", [OneAMinute])
    first, second = (gateway.client().post("smart") for _ in range(2))
    assert (first.status_code, second.status_code) == (200, 429)
    assert int(second.headers["retry-after"]) == pytest.approx(60, abs=10)
    assert len(upstream.requests) == 1


def test_the_authentication_class_decides_who_calls(gateway, upstream, monkeypatch):
    gateway.route(upstream)
    monkeypatch.setattr(AsyncAPIView, "authentication_classes", [KeyInAnotherHeader])
    assert gateway.client().post("smart").status_code == 401
    assert gateway.client(key="other").post("smart", headers={"x-badge": KEY}).status_code == 200
