"""From a base URL as people paste it to the URL that is called; and which of those are a vendor's own."""

import re
from urllib.parse import urlsplit, urlunsplit

from yarl import URL

from providers.catalog import Provider

_PASTED_ENDPOINT = re.compile(r"/(chat/completions|responses|messages|embeddings|models(/[^/]+:\w+)?)$")
_VERSION = re.compile(r"/v\d+\w*$")
# The Anthropic and Gemini SDKs add a version to the base URL. OpenAI's expects it to be there.
_DEFAULT_VERSIONS = {"messages": "/v1", "gemini": "/v1beta"}

_RESOURCE = r"[a-z0-9][a-z0-9-]*"
_NATIVE = {
    "chat": re.compile(r"api\.openai\.com/v1/chat/completions|openrouter\.ai/api/v1/chat/completions"),
    "messages": re.compile(
        rf"api\.anthropic\.com/v1/messages|{_RESOURCE}\.services\.ai\.azure\.com/anthropic/v1/messages"
    ),
    "responses": re.compile(
        rf"chatgpt\.com/backend-api/codex/responses|{_RESOURCE}\.(openai|services\.ai)\.azure\.com/openai/v1/responses"
    ),
}


def api_root(provider: Provider, protocol: str, base_url: str) -> str:
    """The URL that a protocol's paths are appended to. It keeps a query, such as Azure's api-version."""
    parts = urlsplit(base_url.strip() or provider.base_url)
    given = parts.path.rstrip("/")
    path = _PASTED_ENDPOINT.sub("", given)
    query = "" if protocol == "gemini" else parts.query  # a pasted Gemini URL ends in ?alt=sse
    if path == given:
        usual = provider.protocol_paths.get(protocol) or urlsplit(provider.base_url).path
        if usual.startswith(f"{path}/"):
            path = usual
        elif not _VERSION.search(path):
            path += _DEFAULT_VERSIONS.get(protocol, "")
    return urlunsplit((parts.scheme, parts.netloc, path, query, ""))


def join(root: str, path: str) -> str:
    base, mark, query = root.partition("?")
    return f"{base}{path}{mark}{query}"


def is_native(protocol: str, url: URL) -> bool:
    """Whether an empty turn from this URL can be taken for the model's own choice."""
    if url.scheme != "https" or url.port != 443 or url.user is not None or url.password is not None:
        return False
    return protocol in _NATIVE and _NATIVE[protocol].fullmatch(f"{url.raw_host}{url.raw_path}") is not None
