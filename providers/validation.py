"""The rules for connections and quirks. No message repeats a credential, a header's value or a URL."""

import re
from collections.abc import Callable, Iterator
from typing import TypeVar
from urllib.parse import urlsplit

import msgspec
from django.core.exceptions import ValidationError
from msgspec import inspect
from yarl import URL

from providers.catalog import Provider
from providers.rules import not_one_of, quoted, storable_json, suggestion
from providers.secrets import WrongSecretKey
from providers.wire.quirks import Quirks

T = TypeVar("T")

QUIRK_FIELDS = {field.name: field for field in msgspec.structs.fields(Quirks)}

_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_HEADER_VALUE = re.compile(r"[\t -~]*")
_TRANSPORT_HEADERS = {
    *("connection", "keep-alive", "proxy-connection", "proxy-authenticate", "proxy-authorization"),
    *("te", "trailer", "transfer-encoding", "upgrade", "host", "content-length"),
}
_HOST = re.compile(r"[\w-]{1,63}(\.[\w-]{1,63})*\.?|[0-9a-f:.]+")
_CREDENTIAL_PARAMETER = re.compile(r"(.*[-_])?((api)?key|token|secret|password|sig|signature|auth)", re.IGNORECASE)


def decrypted(read: Callable[[], T]) -> T:
    try:
        return read()
    except WrongSecretKey as error:
        raise ValidationError(f"{error} Or give this value again.") from None


def check_credential(secret: str) -> None:
    if not _HEADER_VALUE.fullmatch(secret):
        raise ValidationError("This holds a line break or a character outside ASCII, so no HTTP header can carry it.")
    _refuse_litellm_reference(secret)
    if secret.lower().startswith("bearer "):
        raise ValidationError("Give the key alone, without the word Bearer.")


def _refuse_litellm_reference(secret: str) -> None:
    if "os.environ/" in secret:
        raise ValidationError("os.environ/NAME is not read from the environment. In a config file, write ${NAME}.")


def check_headers(headers: dict[str, str], provider: Provider | None) -> None:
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
        else:
            _refuse_litellm_reference(value)
    if provider:
        filled = {name.lower() for name, value in headers.items() if value}
        missing = [name for name in provider.required_headers if name not in filled]
        messages += [f"{provider.name} needs the header {name!r}." for name in missing]
    if messages:
        raise ValidationError(messages)


def check_base_url(base_url: str, provider: Provider) -> None:
    if not base_url:
        if not provider.base_url and not provider.has_regions:
            raise ValidationError(f"A base URL is required, since {provider.name} has no address of its own.")
        return
    if provider.id == "demo":
        raise ValidationError("The demo answers in-process, and takes no base URL.")
    check_url(base_url)


def check_url(text: str) -> None:
    if not text.lower().startswith(("http://", "https://")):
        raise ValidationError("Start the URL with http:// or https://.")
    if " " in text or not text.isprintable():
        raise ValidationError("The URL has a space or an invisible character inside it.")
    try:
        url, port = URL(text), urlsplit(text).port
    except ValueError:
        raise ValidationError("The URL's host or port is not valid.") from None
    if "@" in urlsplit(text).netloc or any(map(_CREDENTIAL_PARAMETER.fullmatch, url.query)):
        raise ValidationError("The URL holds a credential. Put that in api_key or headers, which are kept encrypted.")
    if port == 0 or not _HOST.fullmatch(url.raw_host or ""):
        raise ValidationError("The URL's host or port is not valid.")


def check_region(region: str, provider: Provider) -> None:
    if not (provider.cloud and provider.has_regions):
        if region:
            raise ValidationError(f"{provider.name} takes no region. Its base URL says where it is.")
    elif not re.fullmatch(provider.cloud.region_pattern, region, re.ASCII):
        raise ValidationError(f"Give the id of a region, such as {provider.cloud.region_example}.")


def check_project(project: str, provider: Provider) -> None:
    if "project" not in provider.location_fields:
        if project:
            raise ValidationError(f"{provider.name} takes no project.")
    elif not re.fullmatch(r"[a-z0-9][a-z0-9.:-]*", project):
        raise ValidationError("Give the project's id or number, such as acme-prod.")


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
