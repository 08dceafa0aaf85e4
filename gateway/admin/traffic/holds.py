"""Cooldowns and lockouts. The gateway writes them; an operator can only clear them."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern, reverse
from django.utils.html import format_html

from gateway.templatetags.figures import moment, time_left
from providers.models import Cooldown, HoldRow, Lockout
from providers.pages import ReadOnlyPage, badge, row_button


class HoldPage(ReadOnlyPage):
    list_display_links = None
    list_select_related = ["connection"]
    actions = ["clear_selected"]

    def get_list_display(self, request: HttpRequest) -> list[str]:
        return ["held", "why", "left", "began", *(["button"] if self.has_clear_permission(request) else [])]

    def get_urls(self) -> list[URLPattern]:
        return [self.button_url(self.clear_view, self.clear_permission), *super().get_urls()]

    @property
    def clear_permission(self) -> str:
        return f"providers.delete_{self.opts.model_name}"

    def has_clear_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm(self.clear_permission)

    def clear_view(self, request: HttpRequest, hold: HoldRow) -> HttpResponse:
        self.clear_selected(request, self.model.objects.filter(pk=hold.pk))
        return redirect(f"admin:providers_{self.opts.model_name}_changelist")

    @admin.action(description="Clear the selected holds", permissions=["clear"])
    def clear_selected(self, request: HttpRequest, holds: QuerySet[Any]) -> None:
        self.log_deletions(request, holds)
        count, _ = holds.delete()
        self.message_user(request, f"Cleared {count}. Requests go there again within a second.", "success")

    @admin.display(ordering="connection__name")
    def held(self, hold: HoldRow) -> str:
        return str(hold)

    @admin.display(description="Reason")
    def why(self, hold: HoldRow) -> str:
        return format_html('{}<p class="t-reason">{}</p>', badge(hold.category, "warn"), hold.reason)

    @admin.display(description="Time left", ordering="until")
    def left(self, hold: HoldRow) -> str:
        if left := time_left(hold.until):
            return f"{left}, as the provider asked" if hold.binding else left
        return "None: the next request is a trial"

    @admin.display(description="Since (UTC)", ordering="since")
    def began(self, hold: HoldRow) -> str:
        return moment(hold.since)

    @admin.display(description="")
    def button(self, hold: HoldRow) -> str:
        return row_button("Clear", reverse(f"admin:providers_{self.opts.model_name}_clear", args=[hold.pk]))


@admin.register(Cooldown)
class CooldownPage(HoldPage):
    intro = (
        "A cooldown holds a whole connection: its key was refused, it is out of credit, it is rate-limited, or it "
        "cannot be reached. Combos use their other targets meanwhile. It ends by itself."
    )
    when_empty = "No connection is held"


@admin.register(Lockout)
class LockoutPage(HoldPage):
    intro = (
        "A lockout holds one model on one connection: it is unknown there, rate-limited, or keeps failing. "
        "The connection's other models still serve. If the requests may be at fault, it holds only the client key "
        "that sent them, until a second key meets the same failure. It ends by itself."
    )
    when_empty = "No model is held"
