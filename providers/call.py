"""A request, rendered for one upstream and ready to send."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from yarl import URL

from providers.catalog import CATALOG
from providers.upstream import Account, Upstream
from providers.wire.events import Usage
from providers.wire.json import Json, dumps
from providers.wire.protocol import Destination, Protocol
from providers.wire.quirks import Quirks
from providers.wire.request import Request
from providers.wire.translator import Translator

_PROTOCOL_HEADERS = {
    "messages": ("anthropic-version", "anthropic-beta"),
    "chat": ("openai-beta",),
    "responses": ("openai-beta",),
}
FORWARDED_HEADERS = sorted(
    {
        name
        for names in (*_PROTOCOL_HEADERS.values(), *(p.forwarded_headers for p in CATALOG.values()))
        for name in names
    }
)


@dataclass(eq=False)
class Call:
    upstream: Upstream
    quirks: Quirks
    url: URL
    headers: Mapping[str, str]
    body: bytes | None  # None for a GET
    fold_for: Protocol | None = None  # the client's, if it wants the reply whole
    translator: Translator | None = None
    adjusted: list[str] = field(default_factory=list)
    # For a call that is not a generation: checks the reply, and gives the client's version of it if that differs.
    convert: Callable[[Json], tuple[Json | None, Usage]] | None = None


def destination_of(upstream: Upstream, quirks: Quirks, stream: bool) -> Destination:
    return Destination(upstream.issuer, upstream.model, stream, quirks, upstream.max_output_tokens)


def generation(request: Request, upstream: Upstream, quirks: Quirks) -> Call:
    """Raises a Problem if the request cannot be put to this upstream."""
    account = upstream.account
    destination = destination_of(upstream, quirks, request.stream or quirks.always_stream)
    body, translator = request.render(account.protocol, destination)
    url = account.url(account.protocol.path(upstream.model, destination.stream))
    headers = headers_for(request, account)
    fold_for = None if request.stream else request.protocol
    return Call(upstream, quirks, url, headers, dumps(body), fold_for, translator, destination.adjusted)


def forwarded_headers(request: Request, account: Account) -> dict[str, str]:
    if request.protocol is not account.protocol:
        return {}
    names = _PROTOCOL_HEADERS.get(account.protocol.name, ()) + account.provider.forwarded_headers
    return {name: request.headers[name] for name in names if name in request.headers}


def headers_for(request: Request, account: Account) -> Mapping[str, str]:
    forwarded = forwarded_headers(request, account)
    if "anthropic-beta" in forwarded and (own := account.headers.get("anthropic-beta")):
        forwarded["anthropic-beta"] += f",{own}"  # a bearer token works only with the operator's beta flag
    return account.headers | forwarded if forwarded else account.headers
