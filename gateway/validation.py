"""The rules for client keys."""

from typing import TYPE_CHECKING

from django.core.exceptions import ValidationError

from combos.models import stored_directory
from combos.validation import Directory
from providers.rules import Problems, stored

if TYPE_CHECKING:
    from gateway.models import ClientKey


def check_key(key: "ClientKey") -> None:
    problems, before = Problems(), stored(key)
    with problems.of("name"):
        if before and before.name != key.name:
            raise ValidationError("A key cannot be renamed, since its spend is recorded under its name.")
    with problems.of("models"):
        _check_allowed_models(key.models, before.models if before else [], key.directory)
    problems.raise_any()


def _check_allowed_models(models: object, earlier: list[str], directory: Directory | None) -> None:
    if not isinstance(models, list) or not all(isinstance(model, str) for model in models):
        raise ValidationError("Give a list of names.")
    # A name whose combo has since been deleted may stay: dropping the last one would open the key to every model.
    if added := [model for model in models if model not in earlier]:
        directory = directory or stored_directory()
        if messages := [problem for model in added if (problem := _problem_with(model, directory))]:
            raise ValidationError(messages)


def _problem_with(model: str, directory: Directory) -> str | None:
    if model.endswith("*") and model.partition("/")[2] != "*":
        return "The only wildcard is connection/*. To allow every model, leave the list empty."
    return directory.problem_with(model)
