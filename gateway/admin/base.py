"""What the pages share: permission checks, buttons that POST, and the page that shows a secret once."""

from collections.abc import Callable
from typing import Any

from django.contrib import admin
from django.core.exceptions import PermissionDenied, ValidationError
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseNotAllowed
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path
from django.utils.html import format_html
from django.utils.safestring import SafeString
from unfold.admin import ModelAdmin

from combos.models import check_unused


class Page(ModelAdmin):  # type: ignore[misc]
    intro = ""  # what the list is, for someone who has never seen it
    when_empty = ""
    viewer_fields: list[str] = []  # for those who may not edit, to whom form-only fields would show as blanks
    list_before_template = "turnout/intro.html"
    list_filter_submit = True
    show_facets = admin.ShowFacets.NEVER

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        if obj and self.viewer_fields and not self.has_change_permission(request, obj):
            return [(None, {"fields": self.viewer_fields})]
        return super().get_fieldsets(request, obj)

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], **options: Any) -> Any:
        context |= {"show_save_and_add_another": False, "show_save_and_continue": not options.get("add")}
        return super().render_change_form(request, context, **options)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> tuple[Any, ...]:
        """What goes with a row, such as a connection's holds, is part of it and needs no permission of its own."""
        _, counts, _, protected = super().get_deleted_objects(objs, request)
        return [str(row) for row in objs], counts, set(), protected

    def button_url(self, name: str, view: Callable[[HttpRequest, Any], HttpResponse], needs: str) -> URLPattern:
        """`<id>/<name>/` hands its object to `view`, on POST only, for those with the model permission `needs`."""

        def guarded(request: HttpRequest, object_id: str) -> HttpResponse:
            if request.method != "POST":
                return HttpResponseNotAllowed(["POST"])
            if not request.user.has_perm(f"{self.opts.app_label}.{needs}_{self.opts.model_name}"):
                raise PermissionDenied
            if (instance := self.get_object(request, object_id)) is None:
                raise Http404
            return view(request, instance)

        url_name = f"{self.opts.app_label}_{self.opts.model_name}_{name}"
        return path(f"<int:object_id>/{name}/", admin.site.admin_view(guarded), name=url_name)

    def show_secret(self, request: HttpRequest, **context: Any) -> HttpResponse:
        """It answers the POST itself: a redirect would have to carry the secret in a cookie or a session."""
        context |= self.admin_site.each_context(request) | {"opts": self.opts}
        return TemplateResponse(request, "turnout/secret.html", context)


class TargetedPage(Page):
    """For rows that a combo may name as a target."""

    next_step = ""
    delete_confirmation_template = "turnout/delete.html"

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> tuple[Any, ...]:
        *summary, protected = super().get_deleted_objects(objs, request)
        try:
            check_unused(list(objs))
        except ValidationError as error:
            protected = error.messages
        return *summary, protected

    def response_add(self, request: HttpRequest, row: Any, post_url_continue: str | None = None) -> Any:
        """Its own page is where the next step is."""
        if "_save" not in request.POST or "_popup" in request.POST:
            return super().response_add(request, row, post_url_continue)
        self.message_user(request, f"Added {row}. {self.next_step}", "success")
        return redirect(f"admin:{self.opts.app_label}_{self.opts.model_name}_change", row.pk)


class ReadOnlyPage(Page):
    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: object = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: object = None) -> bool:
        return False


def may(request: HttpRequest, permission: str) -> bool:
    """As in the rest of the admin, whoever may change a model may view it."""
    return request.user.has_perm(permission) or request.user.has_perm(permission.replace(".view_", ".change_"))


def badge(text: object, tone: str = "plain", title: str = "") -> SafeString:
    """`tone` is good, warn, bad or plain."""
    return format_html('<span class="t-badge t-{}" title="{}">{}</span>', tone, title, text)


def clipped(text: str) -> SafeString:
    return format_html('<span class="t-clip" title="{0}">{0}</span>', text or "-")


def two_lines(first: str, second: str) -> SafeString:
    return format_html(
        '<span class="t-lines">{}<span class="t-muted">{}</span></span>', clipped(first), clipped(second)
    )


def row_button(label: str, url: str) -> SafeString:
    """It submits the list's own form, which holds the CSRF token, to another URL."""
    return format_html('<button type="submit" class="t-button t-small" formaction="{}">{}</button>', url, label)
