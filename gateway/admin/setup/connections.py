"""Connections, with their Test and Fetch models buttons."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from asgiref.sync import async_to_sync
from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.forms import ModelForm
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.urls import URLPattern
from django.utils.html import format_html
from django.views.decorators.debug import sensitive_post_parameters

from combos.models import Target
from gateway.admin import health
from gateway.admin.setup import quirks, sign_in
from gateway.admin.setup.connection_form import ConnectionForm, free_name
from gateway.admin.setup.profiles import LIMITS_FIELDSET
from gateway.admin.setup.protected_delete import ProtectedDeleteMixin
from gateway.edge.admin_guard import out_of_turn
from gateway.references.breakage import users_of
from providers import connection_test
from providers.auth.renewal import finish_renewals
from providers.catalog import CATALOG
from providers.http.transport import ProviderTransport
from providers.models import Connection, Revision
from providers.pages import badge, clipped
from providers.secrets import WrongSecretKey
from providers.upstream import Account
from providers.urls import join

_QUIRKS = (
    "How this server differs from others that speak its protocol. The catalog knows the usual ones, and common "
    "rejections are repaired on the fly, so most connections need none. A model profile can override each. "
    "Type <code>none</code> to empty an inherited list."
)


def _fieldsets(connection: Connection) -> list[Any]:
    key = ["api_key", "remove_api_key"] if connection.encrypted_api_key else ["api_key"]
    headers = ["headers", "remove_headers"] if connection.encrypted_headers else ["headers"]
    account = ["provider", "region", "project", "sign_in", *key, *sign_in.CREDENTIAL_FIELDS]
    return [
        (None, {"fields": [*account, "name", "base_url", "url_called", "enabled"]}),
        ("Protocol and headers", {"classes": ["collapse"], "fields": ["protocol", "auth", *headers]}),
        LIMITS_FIELDSET,
        ("Quirks", {"classes": ["collapse"], "description": _QUIRKS, "fields": list(quirks.FIELDS)}),
    ]


@admin.register(Connection)
class ConnectionPage(ProtectedDeleteMixin):
    intro = "A connection is one account with one provider, or one model server of your own."
    when_empty = "No connections yet"
    next_step = "Now test it and fetch its models."
    form = ConnectionForm
    viewer_fields = ["provider", "name", "url_called", "enabled", "protocol", "auth", *Connection.LIMITS, "quirks"]
    readonly_fields = ["url_called"]
    change_form_outer_before_template = "turnout/connection_test.html"
    list_display = ["name", "provider", "address", "listed", "state"]
    search_fields = ["name", "provider", "base_url"]

    def get_urls(self) -> list[URLPattern]:
        return [
            self.view_url("POST", "defaults/", self.defaults_view),
            self.button_url(self.test_view, "providers.change_connection"),
            self.button_url(self.fetch_view, "providers.change_connection"),
            *super().get_urls(),
        ]

    def get_fieldsets(self, request: HttpRequest, obj: Connection | None = None) -> Any:
        if obj and not self.has_change_permission(request, obj):
            return super().get_fieldsets(request, obj)
        return _fieldsets(obj or Connection())

    def get_queryset(self, request: HttpRequest) -> Any:
        return health.with_holds(super().get_queryset(request))

    def changeform_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        hiding = sensitive_post_parameters("api_key", "headers", *sign_in.CREDENTIAL_FIELDS)
        return hiding(super().changeform_view)(request, *args, **kwargs)

    def save_model(self, request: HttpRequest, connection: Connection, form: ModelForm[Any], change: bool) -> None:
        if not change or form.has_changed():  # saving clears its holds
            connection.save()
        if change and "enabled" in form.changed_data and not connection.enabled:
            combos = sorted({combo for users in users_of([connection]).values() for combo in users})
            if combos:
                warning = f"These combos lose a target while it is disabled: {', '.join(combos)}."
                self.message_user(request, warning, "warning")

    def defaults_view(self, request: HttpRequest) -> JsonResponse:
        """What the form's empty fields stand for, given the provider, protocol and base URL that it has now."""
        if not (self.has_add_permission(request) or self.has_change_permission(request)):
            raise PermissionDenied
        if request.POST.get("provider") not in CATALOG:
            raise Http404
        names = "provider", "protocol", "base_url", "region", "project"
        draft = Connection(**{name: request.POST.get(name, "").strip() for name in names})
        provider = draft.catalog_entry
        if provider.has_regions:
            draft.region, draft.project = draft.region.lower() or "REGION", draft.project or "PROJECT"
        own_url = "Only for a private endpoint or a proxy" if provider.has_regions else provider.base_url
        placeholders = quirks.inherited(provider.quirks) | {
            "name": free_name(provider.id),
            "base_url": own_url or "Required: the address of your server or resource",
            "region": f"Such as {provider.cloud.region_example}" if provider.cloud else "",
            "protocol": "Chosen per request" if provider.chooses_protocol else f"Usual: {provider.protocols[0]}",
            "auth": "Usual header",
            "api_key": "Paste the key" if provider.needs_key else "Only if the server asks for one",
            "headers": "\n".join(f"{name}: (required)" for name in provider.required_headers),
        }
        return JsonResponse(
            {
                "url": _url_called(draft),
                "protocols": provider.protocols,
                "placeholders": placeholders,
                "location": provider.location_fields,
                "ways": sign_in.ways_offered(provider),
                "fieldsByWay": sign_in.FIELDS_BY_WAY,
            }
        )

    def test_view(self, request: HttpRequest, connection: Connection) -> HttpResponse:
        if model := request.POST.get("model", "").strip():
            result = _ask(connection, lambda transport, account: connection_test.generate(transport, account, model))
        else:
            model = _model_in_use(connection)
            result = _ask(connection, lambda transport, account: connection_test.check(transport, account, model))
        return render(request, "turnout/connection_test_result.html", {"result": result, "connection": connection})

    def fetch_view(self, request: HttpRequest, connection: Connection) -> HttpResponse:
        result = _ask(connection, connection_test.list_models)
        if result.ok and list(result.models) != connection.listed_models:
            with transaction.atomic():  # not `save`, which would clear its holds
                Connection.objects.filter(pk=connection.pk).update(listed_models=result.models)
                Revision.bump(Revision.CONFIG)
                self.log_change(request, connection, f"Fetched {len(result.models)} models.")
        context = {"result": result, "connection": connection, "fetched": True}
        return render(request, "turnout/connection_test_result.html", context)

    @admin.display(description="URL called")
    def url_called(self, connection: Connection) -> str:
        url = _url_called(connection) if connection.provider in CATALOG else "Pick a provider first."
        return format_html('<output id="url-called">{}</output>', url)

    def address(self, connection: Connection) -> str:
        return clipped(connection.api_root)

    @admin.display(description="Models")
    def listed(self, connection: Connection) -> str:
        return str(len(connection.listed_models) or "not fetched")

    @admin.display(description="Health")
    def state(self, connection: Connection) -> str:
        return badge(*health.of_connection(connection))


def _url_called(connection: Connection) -> str:
    with suppress(ValueError, KeyError):  # it may be half typed
        if connection.base_url.strip() or connection.catalog_entry.base_url or connection.region:
            protocol = connection.catalog_entry.protocol(connection.protocol_name)
            return join(connection.api_root, protocol.path("MODEL", False))
    return "Give a base URL."


def _model_in_use(connection: Connection) -> str:
    for source in (connection.name, connection.provider):
        if target := Target.objects.filter(target__startswith=f"{source}/").first():
            return target.target.partition("/")[2]
    return ""


def _ask(
    connection: Connection, question: Callable[[ProviderTransport, Account], Awaitable[connection_test.Diagnosis]]
) -> connection_test.Diagnosis:
    async def ask(account: Account) -> connection_test.Diagnosis:
        async with out_of_turn(), ProviderTransport() as transport:
            diagnosis = await question(transport, account)
            await finish_renewals()
            return diagnosis

    try:
        return async_to_sync(ask)(Account(connection, connection.profiles.all()))
    except WrongSecretKey as error:
        return connection_test.Diagnosis(False, "", str(error))
