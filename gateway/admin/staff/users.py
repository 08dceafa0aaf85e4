"""Users, groups, and the history of their changes."""

from typing import Any

from django.contrib import admin
from django.contrib.admin.models import LogEntry
from django.contrib.auth.admin import GroupAdmin, UserAdmin
from django.contrib.auth.models import Group, Permission, User
from django.http import HttpRequest
from unfold import forms

from gateway.admin.staff.superusers import LAST_SUPERUSER, are_last_superusers
from gateway.passwords import end_tokens
from gateway.templatetags.figures import moment
from providers.pages import Page, ReadOnlyPage, clipped

admin.site.unregister([User, Group])


class _GrantingPage(Page):
    def formfield_for_manytomany(self, db_field: Any, request: HttpRequest, **options: Any) -> Any:
        """Offers only the permissions of apps that have a page."""
        field = super().formfield_for_manytomany(db_field, request, **options)
        if db_field.related_model is Permission:
            apps = {model._meta.app_label for model in self.admin_site._registry}
            field.label_from_instance = lambda permission: permission.name  # the usual label is cut before its verb
            field.queryset = Permission.objects.filter(content_type__app_label__in=apps)
        return field


class _UserForm(forms.UserChangeForm):  # type: ignore[misc]
    def clean(self) -> Any:
        data = super().clean()
        for flag in ("is_active", "is_staff", "is_superuser"):
            if data.get(flag) is False and are_last_superusers([self.instance]):
                self.add_error(flag, LAST_SUPERUSER)
        return data


class _PasswordForm(forms.AdminPasswordChangeForm):  # type: ignore[misc]
    def clean(self) -> Any:
        data = super().clean()
        if not data["set_usable_password"] and are_last_superusers([self.user]):
            self.add_error("password1", LAST_SUPERUSER)
        return data

    def save(self, commit: bool = True) -> Any:
        end_tokens(self.user)  # Django tells no validator when a password is switched off
        return super().save(commit)


@admin.register(User)
class UserPage(UserAdmin[User], _GrantingPage):  # type: ignore[misc]
    intro = "People who may log in here. Applications use client keys instead."
    form = _UserForm
    add_form = forms.UserCreationForm
    change_password_form = _PasswordForm
    add_fieldsets = [(None, {"fields": ["username", "password1", "password2", "is_staff", "groups"]})]
    list_display = ["username", "email", "is_active", "is_staff", "is_superuser", "last_login"]
    list_filter = ()
    readonly_fields = ["last_login", "date_joined"]

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> tuple[Any, ...]:
        *summary, protected = super().get_deleted_objects(objs, request)
        return *summary, [LAST_SUPERUSER] if are_last_superusers(objs) else protected

    def get_changeform_initial_data(self, request: HttpRequest) -> dict[str, Any]:
        return {"is_staff": True}  # without it, a user can do nothing at all


@admin.register(Group)
class GroupPage(GroupAdmin, _GrantingPage):  # type: ignore[misc]
    intro = "A group gives its users permissions, which hold in the admin and in the management API alike."
    when_empty = "No groups"


@admin.register(LogEntry)
class HistoryPage(ReadOnlyPage):
    intro = "Who changed what, in the admin or through the management API."
    when_empty = "Nothing has been changed yet"
    list_display = ["when", "user", "what", "change"]
    list_display_links = None
    list_select_related = ["user", "content_type"]
    search_fields = ["object_repr", "user__username"]
    actions = None

    @admin.display(description="When (UTC)")
    def when(self, entry: LogEntry) -> str:
        return moment(entry.action_time)

    def what(self, entry: LogEntry) -> str:
        return clipped(f"{entry.content_type.name if entry.content_type else ''} {entry.object_repr}")

    def change(self, entry: LogEntry) -> str:
        return entry.get_change_message() or entry.get_action_flag_display()
