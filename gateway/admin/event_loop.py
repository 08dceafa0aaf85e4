"""For views that use the serving process's own router, and so must run on its event loop."""

from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any

from asgiref.sync import sync_to_async
from django.contrib import admin
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from gateway.runtime.node import Node
from providers.pages import may

View = Callable[..., Coroutine[Any, Any, HttpResponseBase]]


def on_event_loop(permission: str) -> Callable[[View], View]:
    """Makes an async POST view for staff with `permission`, and passes it the node after the request."""

    def is_staff(request: HttpRequest) -> bool:
        if admin.site.has_permission(request) and not may(request, permission):
            raise PermissionDenied
        return admin.site.has_permission(request)

    def decorate(view: View) -> View:
        @wraps(view)
        async def guarded(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
            if not await sync_to_async(is_staff)(request):
                return redirect_to_login(request.path)
            if (node := Node.current) is None:
                return HttpResponse("The gateway is not serving in this process.", status=503)
            await node.sync.step()  # the operator may have saved a change this very second
            return await view(request, node, **arguments)

        return never_cache(require_POST(guarded))

    return decorate
