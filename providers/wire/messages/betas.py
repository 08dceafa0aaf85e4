"""Anthropic's beta flags, for hosts that take only some of them."""

import re
from collections.abc import Container

from providers.wire.protocol import Destination

_ON_CLOUDS = {"advanced-tool-use-2025-11-20": "tool-search-tool-2025-10-19"}
_FLAG = re.compile(r"[a-z0-9-]{1,50}-20\d\d-?\d\d-?\d\d")  # anything else is the client's text, and is not repeated
_MAX_FLAGS = 50


def take_betas(destination: Destination, known: Container[str]) -> list[str]:
    """Removes the `anthropic-beta` header, and returns those of its flags that the host knows. The rest are noted."""
    headers = dict(destination.headers)
    given = [flag.strip() for flag in headers.pop("anthropic-beta", "").split(",")]
    destination.headers = headers
    flags = list(dict.fromkeys(_ON_CLOUDS.get(flag, flag) for flag in given if flag))
    for flag in [flag for flag in flags if flag not in known][:_MAX_FLAGS]:
        destination.note(f"dropped beta {flag}" if _FLAG.fullmatch(flag) else "dropped an unknown beta")
    return [flag for flag in flags if flag in known]
