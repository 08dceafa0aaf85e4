"""What the pages of connections and combos share: neither may be deleted while a combo uses it."""

from typing import Any

from django.core.exceptions import ValidationError
from django.http import HttpRequest
from django.shortcuts import redirect

from combos.models import check_unused
from providers.pages import Page


class ProtectedDeleteMixin(Page):
    """Refuses to delete a connection or combo that another combo has as a target."""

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
        """Redirects to the new row's own page, which has the next step."""
        if "_save" not in request.POST or "_popup" in request.POST:
            return super().response_add(request, row, post_url_continue)
        self.message_user(request, f"Added {row}. {self.next_step}", "success")
        return redirect(f"admin:{self.opts.app_label}_{self.opts.model_name}_change", row.pk)
