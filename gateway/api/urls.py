from django.urls import path
from drf_spectacular.views import SpectacularAPIView
from rest_framework.routers import DefaultRouter

from gateway.api import holds, runs, setup, traffic
from gateway.api.docs import DocsPage

router = DefaultRouter()
router.include_format_suffixes = False
router.register("connections", setup.Connections)
router.register("combos", setup.Combos)
router.register("keys", setup.Keys)
router.register("holds/cooldowns", holds.Cooldowns)
router.register("holds/lockouts", holds.Lockouts)
router.register("schedules", setup.Schedules)
router.register("runs", runs.Runs)
router.register("results", runs.Results)
router.register("log", traffic.Log)
router.register("usage", traffic.Usage)

urlpatterns = [
    path("schema/", SpectacularAPIView.as_view(), name="api-schema"),
    path("docs/", DocsPage.as_view(url_name="api-schema"), name="api-docs"),
    *router.urls,
]
