"""A connection's form. Credentials go in and never come out, not even when the form is sent back with an error."""

from typing import Any

from django import forms
from unfold import widgets

from gateway.admin.setup.quirks import QuirksForm, named_lines
from providers.auth.credentials import Given, tidied
from providers.models import Connection
from providers.secrets import WrongSecretKey

_AGAIN = "For safety this is not shown again. Enter it once more."


class _WriteOnlyTextarea(widgets.UnfoldAdminTextareaWidget):  # type: ignore[misc]
    def format_value(self, value: object) -> None:
        return None


class ConnectionForm(QuirksForm):
    api_key = forms.CharField(
        label="API key",
        required=False,
        widget=widgets.UnfoldAdminPasswordWidget({"autocomplete": "new-password"}),
        help_text="It is stored encrypted, and never shown again.",
    )
    remove_api_key = forms.BooleanField(
        label="Remove the stored API key", required=False, widget=widgets.UnfoldBooleanWidget
    )
    credentials = forms.CharField(required=False, widget=_WriteOnlyTextarea({"rows": 2, "autocomplete": "off"}))
    headers = forms.CharField(
        label="Extra headers",
        required=False,
        widget=_WriteOnlyTextarea({"rows": 2, "autocomplete": "off", "spellcheck": "false"}),
        help_text="One <code>name: value</code> on each line. They are kept like the key, and replaced all at once.",
    )
    remove_headers = forms.BooleanField(
        label="Remove the stored headers", required=False, widget=widgets.UnfoldBooleanWidget
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        connection = self.instance
        if "name" in self.fields and not connection.pk:
            self.fields["name"].required = False
        if connection.pk:
            self.show_inherited(connection.catalog_entry.quirks)
        if connection.encrypted_api_key:
            self.fields["api_key"].widget.attrs["placeholder"] = "Stored. Leave empty to keep it."
        if connection.encrypted_headers:
            self.fields["headers"].widget.attrs["placeholder"] = (
                f"{_header_names(connection)} Leave empty to keep them."
            )

    def clean_name(self) -> str:
        name: str = self.cleaned_data["name"]
        return name or free_name(self.cleaned_data.get("provider", "connection"))

    def clean_credentials(self) -> Given:
        return tidied(self.cleaned_data["credentials"])

    def clean_headers(self) -> dict[str, str]:
        lines = list(named_lines(self.cleaned_data["headers"]))
        if len(headers := dict(lines)) < len(lines):
            raise forms.ValidationError("A header is given twice.")
        return headers

    def clean(self) -> dict[str, Any]:
        data = super().clean()
        if data.get("api_key") or data.get("remove_api_key"):
            self.instance.store_api_key(data.get("api_key", ""))
        if data.get("credentials"):
            self.instance.store_credentials(data["credentials"])
        if data.get("headers") or data.get("remove_headers"):
            self.instance.store_headers(data.get("headers", {}))
        return data

    def full_clean(self) -> None:
        super().full_clean()
        for name in ("api_key", "credentials", "headers"):
            # Or the next Save would quietly go ahead without it.
            if self.errors and name not in self.errors and self.cleaned_data.get(name):
                self.add_error(name, _AGAIN)


def free_name(provider: str) -> str:
    """An unused name for a new connection. Only a provider's first connection is named after it."""
    taken = set(Connection.objects.filter(name__startswith=provider).values_list("name", flat=True))
    names = (provider, *(f"{provider}-{number}" for number in range(2, len(taken) + 2)))
    return next(name for name in names if name not in taken)


def _header_names(connection: Connection) -> str:
    try:
        return f"Stored: {', '.join(connection.read_headers())}."
    except WrongSecretKey:
        return "Stored under another secret key."
