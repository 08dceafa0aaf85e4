"""Runs of the merge probe and their results, which are never edited."""

from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from rest_framework import mixins
from rest_framework.decorators import action
from rest_framework.renderers import BaseRenderer
from rest_framework.request import Request

from evidence.models import ProbeResult, ProbeRun
from evidence.probes import reports
from gateway.api import serializers
from gateway.api.base import Resource


class Runs(mixins.ListModelMixin, mixins.RetrieveModelMixin, Resource[ProbeRun]):
    """Runs of the merge probe, newest first."""

    queryset = ProbeRun.objects.all()
    serializer_class = serializers.Run
    filterset_fields = ["status", "schedule", "started_by"]

    def perform_content_negotiation(self, request: Request, force: bool = False) -> tuple[BaseRenderer, str]:
        return super().perform_content_negotiation(request, force=True)  # a report is not the JSON that DRF offers

    @extend_schema(responses={(200, reports.JSON_LINES): str})
    @action(detail=True)
    def jsonl(self, request: Request, pk: str) -> HttpResponse:
        """The run's report, with a line for each target, scenario and variant."""
        return reports.download(self.get_object().results.all(), f"probe-run-{pk}", "jsonl")

    @extend_schema(responses={(200, reports.MARKDOWN): str})
    @action(detail=True)
    def markdown(self, request: Request, pk: str) -> HttpResponse:
        """The run as a table, with preserve and merge side by side."""
        return reports.download(self.get_object().results.all(), f"probe-run-{pk}", "md")


class Results(mixins.ListModelMixin, Resource[ProbeResult]):
    """The evidence of all runs, oldest first."""

    queryset = ProbeResult.objects.all()
    serializer_class = serializers.Result
    filterset_fields = ["run", "provider", "connection", "model", "scenario", "variant", "outcome"]
