"""Lets a page of any origin call the inference paths. They take no cookies, so a page needs a key of its own."""

from collections.abc import Mapping

from gateway.pipeline.reply import Headers, Reply

REPLY_HEADERS: Headers = [(b"access-control-allow-origin", b"*"), (b"access-control-expose-headers", b"*")]


async def preflight(headers: Mapping[str, str]) -> Reply:
    allowed = {
        "allow-methods": "GET, POST, DELETE",
        "allow-headers": headers.get("access-control-request-headers", ""),  # `*` would not cover Authorization
        "allow-private-network": "true",
        "max-age": "86400",
    }
    return Reply(
        200, [(f"access-control-{name}".encode(), value.encode("latin-1")) for name, value in allowed.items()], b""
    )
