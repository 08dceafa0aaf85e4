"""Everything that goes through Django's own handler. The inference paths are in `gateway.edge.routes`."""

from django.urls import include, path
from django.views.generic import RedirectView

urlpatterns = [
    path("", RedirectView.as_view(pattern_name="admin:index")),
    path("admin/", include("gateway.admin.urls")),
    path("api/", include("gateway.api.urls")),
    path("metrics", include("gateway.metrics.urls")),
]
