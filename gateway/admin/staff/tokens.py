"""Staff tokens for the management API and /metrics.

A token's text is also its name, so it has no page of its own, and the history records it under its user.
"""

from typing import Any

from django.contrib import admin
from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern, reverse
from rest_framework.authtoken import admin as stock_pages  # noqa: F401  (so that there is one to replace)
from rest_framework.authtoken.models import Token, TokenProxy

from gateway.templatetags.figures import moment
from providers.pages import Page, row_button

admin.site.unregister(TokenProxy)


@admin.register(TokenProxy)
class TokenPage(Page):
    intro = "A token lets a script use the management API and /metrics with its user's permissions."
    when_empty = "No API tokens"
    fields = ["user"]
    list_display = ["user", "ends_in", "made", "button"]
    list_display_links = None
    list_select_related = ["user"]
    ordering = ["user__username"]
    actions = None

    def get_urls(self) -> list[URLPattern]:
        kept = [url for url in super().get_urls() if str(url.name).endswith(("_changelist", "_add"))]
        return [*kept, self.button_url(self.revoke_view, "authtoken.delete_tokenproxy")]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return TokenProxy.objects.filter(user__in=_manageable_users(request))

    def get_object(self, request: HttpRequest, object_id: str, from_field: object = None) -> Any:
        return self.get_queryset(request).filter(user=object_id).first()

    def get_changeform_initial_data(self, request: HttpRequest) -> dict[str, Any]:
        return {"user": request.user.pk}

    def formfield_for_foreignkey(self, db_field: Any, request: HttpRequest, **options: Any) -> Any:
        users = _manageable_users(request).filter(is_staff=True, auth_token=None)
        note = "Staff who have no token yet. To replace a token, revoke it first."
        return super().formfield_for_foreignkey(db_field, request, queryset=users, help_text=note, **options)

    def log_addition(self, request: HttpRequest, token: Token, message: object) -> None:
        self.log_change(request, token.user, "Made an API token.")

    def response_add(self, request: HttpRequest, token: Token, post_url_continue: str | None = None) -> HttpResponse:
        example = f"curl -H 'Authorization: Bearer {token.key}' {request.build_absolute_uri('/api/')}"
        title = f"The API token of {token.user}"
        return self.render(request, "turnout/secret.html", title=title, secret=token.key, snippets={"curl": example})

    def revoke_view(self, request: HttpRequest, token: Token) -> HttpResponse:
        Token.objects.filter(user=token.user).delete()
        self.report_change(request, token.user, f"Revoked the API token of {token.user}.")
        return redirect("admin:authtoken_tokenproxy_changelist")

    def ends_in(self, token: Token) -> str:
        return f"…{token.key[-4:]}"

    @admin.display(description="Made (UTC)")
    def made(self, token: Token) -> str:
        return moment(token.created)

    @admin.display(description="")
    def button(self, token: Token) -> str:
        return row_button("Revoke", reverse("admin:authtoken_tokenproxy_revoke", args=[token.user.pk]))


def _manageable_users(request: HttpRequest) -> QuerySet[User]:
    """The users whose tokens this user may manage. Another's token would confer that user's permissions."""
    return (
        User.objects.all() if request.user.is_superuser else User.objects.filter(username=request.user.get_username())
    )
