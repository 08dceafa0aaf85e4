"""The rules for connections and quirks. No message repeats a credential, a header's value or a URL."""

import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import urlsplit

import msgspec
from django.core.exceptions import ValidationError
from django.dispatch import Signal
from msgspec import inspect
from yarl import URL

from providers.catalog import CATALOG, Provider
from providers.rules import Problems, not_one_of, quoted, storable_json, stored, suggestion
from providers.secrets import WrongSecretKey
from providers.wire.quirks import Quirks

if TYPE_CHECKING:
    from providers.models import Connection

T = TypeVar("T")

# Sent with the stored `row` when it is about to get another name. Whatever refers to it may raise ValidationError.
renaming = Signal()

QUIRK_FIELDS = {field.name: field for field in msgspec.structs.fields(Quirks)}

_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_HEADER_VALUE = re.compile(r"[\t -~]*")
_TRANSPORT_HEADERS = {
    *("connection", "keep-alive", "proxy-connection", "proxy-authenticate", "proxy-authorization"),
    *("te", "trailer", "transfer-encoding", "upgrade", "host", "content-length"),
}
_HOST = re.compile(r"[\w-]{1,63}(\.[\w-]{1,63})*\.?|[0-9a-f:.]+")
_CREDENTIAL_PARAMETER = re.compile(r"(.*[-_])?((api)?key|token|secret|password|sig|signature|auth)", re.IGNORECASE)


def check_connection(connection: "Connection") -> None:
    """Errors are keyed by field, with `api_key` and `headers` for the encrypted ones: store those first."""
    problems, before = Problems(), stored(connection)
    provider = CATALOG.get(connection.provider)
    with problems.of("quirks"):
        check_quirks(connection.quirks)
    with problems.of("api_key"):
        check_credential(_decrypted(connection.read_api_key))
    with problems.of("headers"):
        # Another address may be a proxy that adds what the provider's own requires.
        _check_headers(_decrypted(connection.read_headers), None if connection.base_url else provider)
    with problems.of("name"):
        if provider and connection.name in CATALOG and connection.name != provider.id:
            raise ValidationError(f"{connection.name!r} is a provider's id, which only its own connections may bear.")
        if before and before.name != connection.name:
            renaming.send(type(connection), row=before)
    if provider:
        with problems.of("protocol"):
            if connection.protocol_name not in provider.protocols:
                offered = ", ".join(provider.protocols)
                raise ValidationError(f"{provider.name} offers only: {offered}. The provider 'custom' takes any.")
        with problems.of("base_url"):
            _check_base_url(connection.base_url, provider)
        if before and "base_url" not in problems.errors and _destination(before) != _destination(connection):
            _demand_secrets_again(connection, before, problems)
    problems.raise_any()


def _decrypted(read: Callable[[], T]) -> T:
    try:
        return read()
    except WrongSecretKey as error:
        raise ValidationError(f"{error} Or give this value again.") from None


def check_credential(secret: str) -> None:
    if not _HEADER_VALUE.fullmatch(secret):
        raise ValidationError("This holds a line break or a character outside ASCII, so no HTTP header can carry it.")
    if secret.lower().startswith("bearer "):
        raise ValidationError("Give the key alone, without the word Bearer.")


def _check_headers(headers: dict[str, str], provider: Provider | None) -> None:
    messages, names = [], [name.lower() for name in headers]
    for number, (name, value) in enumerate(headers.items(), 1):
        if not _HEADER_NAME.fullmatch(name):
            messages.append(f"The name of header {number} is not legal in HTTP: use letters, digits and hyphens.")
        elif name.lower() in _TRANSPORT_HEADERS:
            messages.append(f"{name!r} belongs to the HTTP connection itself, and cannot be set.")
        elif names.index(name.lower()) < number - 1:
            messages.append(f"{quoted(name)} is given twice; header names ignore case.")
        elif not _HEADER_VALUE.fullmatch(value):
            messages.append(f"The value of {quoted(name)} holds a line break or a character outside ASCII.")
    if provider:
        filled = {name.lower() for name, value in headers.items() if value}
        missing = [name for name in provider.required_headers if name not in filled]
        messages += [f"{provider.name} needs the header {name!r}." for name in missing]
    if messages:
        raise ValidationError(messages)


def _check_base_url(base_url: str, provider: Provider) -> None:
    if not base_url:
        if not provider.base_url:
            raise ValidationError(f"A base URL is required, since {provider.name} has no address of its own.")
        return
    if provider.id == "demo":
        raise ValidationError("The demo answers in-process, and takes no base URL.")
    if not base_url.lower().startswith(("http://", "https://")):
        raise ValidationError("Start the URL with http:// or https://.")
    if " " in base_url or not base_url.isprintable():
        raise ValidationError("The URL has a space or an invisible character inside it.")
    try:
        url, port = URL(base_url), urlsplit(base_url).port
    except ValueError:
        raise ValidationError("The URL's host or port is not valid.") from None
    if "@" in urlsplit(base_url).netloc or any(map(_CREDENTIAL_PARAMETER.fullmatch, url.query)):
        raise ValidationError("The URL holds a credential. Put that in api_key or headers, which are kept encrypted.")
    if port == 0 or not _HOST.fullmatch(url.raw_host or ""):
        raise ValidationError("The URL's host or port is not valid.")


def _destination(connection: "Connection") -> tuple[object, ...]:
    url = URL(connection.api_root)
    return connection.provider, url.scheme, url.raw_host, url.port


def _demand_secrets_again(connection: "Connection", before: "Connection", problems: Problems) -> None:
    """Or anyone who may edit a connection could have its credential sent to a server of their own.

    Encryption is salted, so a secret that was given again, even the same one, is stored as other text.
    """
    with problems.of("api_key"):
        if connection.encrypted_api_key and connection.encrypted_api_key == before.encrypted_api_key:
            raise ValidationError("The host or provider has changed, so give the credential again, or remove it.")
    with problems.of("headers"):
        if connection.encrypted_headers and connection.encrypted_headers == before.encrypted_headers:
            raise ValidationError("The host or provider has changed, so give the headers again, or remove them.")


def check_quirks(quirks: object) -> None:
    if not isinstance(quirks, dict):
        raise ValidationError("Give quirks as a mapping, such as {merge_messages: true}.")
    storable_json(quirks)
    if messages := [message for name, value in quirks.items() for message in _quirk_problems(name, value)]:
        raise ValidationError(messages)


def _quirk_problems(name: str, value: object) -> Iterator[str]:
    if name not in QUIRK_FIELDS:
        yield f"Unknown quirk {quoted(name)}.{suggestion(name, QUIRK_FIELDS)}"
        return
    shape = QUIRK_FIELDS[name].type
    try:
        msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        wrong_choices = list(_wrong_choices(value, inspect.type_info(shape)))
        yield from (f"{name}: {message}" for message in wrong_choices or [f"{error}."])


def _wrong_choices(value: object, shape: inspect.Type) -> Iterator[str]:
    match shape, value:
        case inspect.Metadata(type=inner), _:
            yield from _wrong_choices(value, inner)
        case inspect.LiteralType(values=choices), _ if value not in choices:
            yield not_one_of(str(value), map(str, choices))
        case (inspect.VarTupleType(item_type=inner), list(items)) | (inspect.DictType(key_type=inner), dict(items)):
            for item in items:
                yield from _wrong_choices(item, inner)
