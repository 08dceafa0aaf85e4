"""Turns a LiteLLM proxy's config file into Turnout's, and says what it could not carry."""

from pathlib import Path
from typing import Any

from django.core.exceptions import ValidationError

from gateway.config.errors import ConfigError, Fault
from gateway.config.litellm.deployments import Connections, read_deployments
from gateway.config.litellm.routing import build_combos
from gateway.config.litellm.source import Settings, read_source
from gateway.config.variables import has_variable
from gateway.models import hash_secret
from providers.validation import check_credential


def import_litellm(path: Path) -> tuple[dict[str, Any], list[Fault]]:
    """The config, and a note on each setting that it lacks or that will act differently. No note holds a value."""
    source = read_source(path)
    if not isinstance(source.values.get("model_list"), list):
        raise ConfigError("This is not a LiteLLM config: it has no model_list with a list of models.")
    router, general = source.section("router_settings"), source.section("litellm_settings")
    deployments = read_deployments(source, connections := Connections())
    config = {
        "connections": connections.entries,
        "combos": build_combos(deployments, router, general),
        "keys": [_first_key(source.section("general_settings"))],
    }
    return config, source.all_notes()


def _first_key(settings: Settings) -> dict[str, str]:
    if secret := settings.text("master_key") or settings.variable("LITELLM_MASTER_KEY"):
        try:
            check_credential(secret)
        except ValidationError as error:
            settings.note("master_key", f"Not carried. {error.messages[0]}")
        else:
            settings.note("master_key", "It becomes the client key 'master', which does not open the admin or the API.")
            given = {"secret": secret} if has_variable(secret) else {"secret_sha256": hash_secret(secret)}
            return {"name": "master"} | given
    settings.note("master_key", "Every request needs a key, so `apply` makes the key 'default' and prints its secret.")
    return {"name": "default"}
