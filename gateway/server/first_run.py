"""What an empty database is given, and the lines that tell of it."""

import json
import secrets

from django.conf import settings
from django.contrib.auth.models import User

from combos.models import Combo
from gateway.models import ClientKey
from providers.models import Connection

_DEMO = {
    "connections": [{"name": "demo", "provider": "demo"}],
    "combos": [{"name": "demo", "targets": ["demo/down", "demo/echo"], "retries": 0}],
}
_HELLO = {"model": "demo", "messages": [{"role": "user", "content": "Hello"}]}


def set_up(url: str, *, with_demo: bool) -> list[str]:
    """Creates the first user and the demo, if there are none. Returns lines to print, which hold their secrets."""
    if User.objects.exists():
        return []
    lines = [_create_admin()]
    if with_demo and not any(model.objects.exists() for model in (Connection, Combo, ClientKey)):
        lines += _create_demo(url)
    return lines


def _create_admin() -> str:
    password = settings.ADMIN_PASSWORD or secrets.token_hex(12)
    User.objects.create_superuser("admin", password=password)
    if settings.ADMIN_PASSWORD:
        return "Created user admin, with the password in TURNOUT_ADMIN_PASSWORD."
    return f"Created user admin. Its password, shown only now: {password}"


def _create_demo(url: str) -> list[str]:
    from gateway.config import apply_config  # heavy, and most starts have no use for it

    apply_config(_DEMO)
    key = ClientKey(name="demo", models=["demo"])
    secret = key.set_secret()
    key.save()
    return [
        "Created combo demo, and a client key limited to it. The key is shown only now, in this request to try:",
        "",
        f"  curl {url}/v1/chat/completions -H 'Authorization: Bearer {secret}'"
        f" -H 'Content-Type: application/json' -d '{json.dumps(_HELLO)}'",
        "",
    ]
