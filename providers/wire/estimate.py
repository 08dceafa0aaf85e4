"""A rough count of a request's tokens, for ordering targets and for when an upstream reports none."""

import re

BYTES_PER_TOKEN = 4
TOKENS_PER_ATTACHMENT = 1500
_ATTACHMENT_BYTES = 16_384
_STRIDE, _SAMPLE = 4096, 256
_BASE64 = re.compile(rb"(?:data:[^,]{0,120},)?[\w+/=\\-]{128}")
# A model reads these as text, even if they hold base64. So it does a string that is quoted inside another.
_OPENS_TEXT = re.compile(rb'(?:"(?:text|content|input|output|arguments|instructions|system)"\s*:\s*|\\)$')


def estimate_tokens(body: bytes) -> int:
    """Estimates a request's tokens from its size. A long string that is all base64 counts as one attachment."""
    text_bytes, attachments, at = len(body), 0, _STRIDE
    while at < len(body):
        if body.find(b" ", at, at + _SAMPLE) < 0:
            start, end = body.rfind(b'"', 0, at), body.find(b'"', at)
            if end < 0:
                break
            if end - start > _ATTACHMENT_BYTES and _is_attachment(body, start, end):
                text_bytes, attachments = text_bytes - (end - start), attachments + 1
            at = end
        at += _STRIDE
    return text_bytes // BYTES_PER_TOKEN + attachments * TOKENS_PER_ATTACHMENT + 1


def _is_attachment(body: bytes, start: int, end: int) -> bool:
    """Whether the string between the quotes at `start` and `end` is a file in base64."""
    return (
        all(_BASE64.match(body, at) for at in (start + 1, (start + end) // 2, end - _SAMPLE))
        and body.find(b" ", start + _SAMPLE, end) < 0
        and not _OPENS_TEXT.search(body, max(start - 32, 0), start)
    )
