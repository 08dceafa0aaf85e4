"""Who may use the management API. Client keys are not users, so nothing here can recognise one."""

from typing import TYPE_CHECKING, Any

from rest_framework.authentication import TokenAuthentication, get_authorization_header
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.permissions import DjangoModelPermissions
from rest_framework.request import Request

if TYPE_CHECKING:
    from rest_framework.views import APIView

_READERS = ("view", "change")


class StaffTokenAuthentication(TokenAuthentication):
    """Takes `Bearer`, which is what most tools send, as well as DRF's own `Token`."""

    keyword = "Bearer"

    def authenticate(self, request: Request) -> tuple[Any, Any] | None:
        scheme, _, token = get_authorization_header(request).decode("latin-1").partition(" ")
        if scheme.lower() not in ("bearer", "token"):
            return None
        if not token.strip().isalnum():
            raise AuthenticationFailed("That is not a staff token. A client key works only on the inference paths.")
        return self.authenticate_credentials(token.strip())


class ModelPermissions(DjangoModelPermissions):
    """As in the admin, reading takes the permission to view or to change. DRF's own lets anybody read."""

    def has_permission(self, request: Request, view: "APIView") -> bool:
        if request.method not in ("GET", "HEAD", "OPTIONS"):
            return super().has_permission(request, view)
        options = self._queryset(view).model._meta
        return any(request.user.has_perm(f"{options.app_label}.{verb}_{options.model_name}") for verb in _READERS)
