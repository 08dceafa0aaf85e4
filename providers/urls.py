"""Turns a base URL, as people paste it, into the URL that is called."""

import re
from urllib.parse import urlsplit, urlunsplit

from providers.catalog import Provider
from providers.wire.endpoints.table import FORWARDED
from providers.wire.protocols import PROTOCOLS

_ENDPOINTS = ["embeddings", "models", *(row.path[1:] for row in FORWARDED)]
_ENDPOINTS += [protocol.path_pattern for protocol in PROTOCOLS.values()]
_PASTED_ENDPOINT = re.compile(f"/({'|'.join(_ENDPOINTS)})$")
_PASTED_CLOUD_PATH = re.compile(r"/v1(beta1)?(/projects/.*)?$|/model/.+/(converse|invoke)[a-z-]*$")
_VERSION = re.compile(r"/v\d+\w*$")


def api_root(provider: Provider, protocol: str, base_url: str, region: str = "", project: str = "") -> str:
    """The URL that a protocol's paths are appended to. It keeps a query, such as Azure's api-version."""
    if provider.cloud and provider.has_regions:
        parts = urlsplit(base_url.strip() or provider.cloud.origin(region))
        path = _PASTED_CLOUD_PATH.sub("", parts.path.rstrip("/"))
        path += provider.cloud.path.format(project=project, region=region)
        return urlunsplit((parts.scheme, parts.netloc, path, parts.query, ""))
    parts = urlsplit(base_url.strip() or provider.base_url)
    given = parts.path.rstrip("/")
    path = _PASTED_ENDPOINT.sub("", given)
    # A protocol whose paths have a query of their own takes no other. A pasted URL may end in that query.
    query = "" if "?" in provider.protocol(protocol).path("model", True) else parts.query
    if path == given:
        usual = provider.protocol_paths.get(protocol) or urlsplit(provider.base_url).path
        if usual.startswith(f"{path}/") or path in provider.protocol_paths.values():
            path = usual
        elif not _VERSION.search(path):
            path += provider.protocol(protocol).default_version
    return urlunsplit((parts.scheme, parts.netloc, path, query, ""))


def join(root: str, path: str) -> str:
    """Appends a path to an API root. Either may have a query."""
    base, _, query = root.partition("?")
    return f"{base}{path}{'&' if '?' in path else '?'}{query}" if query else base + path
