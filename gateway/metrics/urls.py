from django.urls import re_path

from gateway.metrics.view import Metrics

urlpatterns = [re_path(r"^/?$", Metrics.as_view(), name="metrics")]
