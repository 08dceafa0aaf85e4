"""The check that tells a model's silent turn from a broken backend. Both look like a reply with nothing in it."""

import re

import httpx

from providers.attempt import Attempt, Verdict
from providers.failures.failure import Blame, Failure
from providers.wire.errors import Category

_RESOURCE = r"[a-z0-9][a-z0-9-]*"
_NATIVE = {
    "chat": re.compile(r"api\.openai\.com/v1/chat/completions|openrouter\.ai/api/v1/chat/completions"),
    "messages": re.compile(
        rf"api\.anthropic\.com/v1/messages|{_RESOURCE}\.services\.ai\.azure\.com/anthropic/v1/messages"
    ),
    "responses": re.compile(
        r"api\.openai\.com/v1/responses|chatgpt\.com/backend-api/codex/responses"
        rf"|{_RESOURCE}\.(openai|services\.ai)\.azure\.com/openai/v1/responses"
    ),
}


class EmptyCheck:
    """Fails an empty reply, unless a native endpoint ended it as a normal turn."""

    needs_whole_reply = False  # nothing is relayed before the first content

    async def judge(self, attempt: Attempt) -> Failure | None:
        decoder, call = attempt.decoder, attempt.call
        if decoder.has_content or (attempt.finish and attempt.finish.reason in ("length", "content_filter")):
            return None
        if not decoder.normal_end:
            return Failure(Blame.EMPTY, Category.EMPTY, "the reply is empty, and did not end as a normal turn does")
        # Redirects are never followed, so the URL that was called is the one that answered.
        if not is_native(call.upstream.account.protocol.name, call.url):
            return Failure(Blame.EMPTY, Category.EMPTY, "the reply is empty, and is not from a native endpoint")
        attempt.verdict = Verdict.VALID_EMPTY
        return None


EMPTY_CHECK = EmptyCheck()


def is_native(protocol: str, url: httpx.URL) -> bool:
    """Whether the URL is a vendor's own endpoint for the protocol."""
    if url.scheme != "https" or url.port not in (None, 443) or url.userinfo or protocol not in _NATIVE:
        return False
    return _NATIVE[protocol].fullmatch((url.raw_host + url.raw_path).decode().partition("?")[0]) is not None
