"""What a connection's `credentials` may hold. No message repeats any part of them."""

import re
from typing import Any, TypeVar

import msgspec
from django.core.exceptions import ValidationError

from providers.catalog import Provider
from providers.clouds import AWS
from providers.rules import suggestion
from providers.validation import check_credential

Given = dict[str, Any] | str  # as stored; empty for none


class Credentials(msgspec.Struct, frozen=True, kw_only=True):
    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"

    @property
    def secrets(self) -> tuple[str, ...]:
        return ()

    def check(self) -> None:
        """Checks what is too slow, or too strict, to check whenever the connection is loaded."""


class AwsKeys(Credentials, frozen=True, kw_only=True):
    access_key_id: str
    secret_access_key: str
    session_token: str = ""

    @property
    def secrets(self) -> tuple[str, ...]:
        return self.access_key_id, self.secret_access_key, self.session_token

    def check(self) -> None:
        if not re.fullmatch(r"[\w-]+", self.access_key_id):
            raise ValidationError("access_key_id holds only letters and digits. Is it swapped with the secret?")


C = TypeVar("C", bound=Credentials)


def parse(given: Given, provider: Provider) -> Credentials | None:
    """Raises ValidationError unless the credentials are of a kind that the provider takes."""
    if not given:
        return None
    if provider.cloud is AWS:
        return _read(AwsKeys, given)
    raise ValidationError(f"{provider.name} takes an api_key.")


def _read(kind: type[C], given: Given) -> C:
    fields = {field.name: field.required for field in msgspec.structs.fields(kind)}
    needed = " and ".join(name for name, is_required in fields.items() if is_required)
    if not isinstance(given, dict):
        raise ValidationError(f"Give a mapping with {needed}. A key that is sent as it is goes in api_key.")
    otherwise = f"Use: {', '.join(fields)}."
    messages = [f"One of the names is unknown.{suggestion(name, fields, otherwise)}" for name in given.keys() - fields]
    for name, is_required in fields.items():
        if not isinstance(value := given.get(name, ""), str):
            messages.append(f"{name} must be text.")
        elif is_required and not value:
            messages.append(f"{name} is missing.")
        else:
            try:
                check_credential(value)
            except ValidationError as error:
                messages.append(f"{name}: {error.message}")
    if messages:
        raise ValidationError(messages)
    return kind(**given)


def tidied(given: Given) -> Given:
    """Credentials as they are stored: JSON text as its mapping, and no space around a value."""
    if isinstance(given, str):
        given = given.strip().lstrip("\ufeff")
        if not given.startswith("{"):
            return given
        try:
            given = msgspec.json.decode(given, type=dict[str, Any])
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            raise ValidationError("This starts as JSON but is not valid. Give the file's whole text.") from None
    values = {str(name): value.strip() if isinstance(value, str) else value for name, value in given.items()}
    return {name: value for name, value in values.items() if value not in (None, "")}
