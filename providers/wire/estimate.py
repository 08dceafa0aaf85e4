"""A rough count of a request's tokens, for ordering targets and for when an upstream reports none."""

BYTES_PER_TOKEN = 4
TOKENS_PER_ATTACHMENT = 1500
_ATTACHMENT_BYTES = 16_384
_STRIDE = 4096


def estimate_tokens(body: bytes) -> int:
    """Estimates a request's tokens from its size. A long base64 string counts as one attachment."""
    text_bytes, attachments, at = len(body), 0, _STRIDE
    while at < len(body):
        if body.find(b" ", at, at + 256) < 0:
            start, end = body.rfind(b'"', 0, at), body.find(b'"', at)
            if end < 0:
                break
            if end - start > _ATTACHMENT_BYTES and body[at : at + 256].translate(None, b"+/=-_").isalnum():
                text_bytes, attachments = text_bytes - (end - start), attachments + 1
            at = end
        at += _STRIDE
    return text_bytes // BYTES_PER_TOKEN + attachments * TOKENS_PER_ATTACHMENT + 1
