"""The type of inline media, as its first bytes show it. Providers refuse media that is labelled as another type."""

import binascii
import re

_SIGNATURES = {
    "image/jpeg": rb"\xff\xd8\xff",
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    "image/heic": rb"....ftyphei[cx]",
    "image/avif": rb"....ftypavif",
    "application/pdf": rb"%PDF-",
    "audio/wav": rb"RIFF....WAVE",
    "audio/mp3": rb"ID3[\x02-\x04]",
    "audio/flac": rb"fLaC",
}
_TYPES = list(_SIGNATURES)
_SIGNATURE = re.compile(b"|".join(b"(%s)" % signature for signature in _SIGNATURES.values()), re.DOTALL)
_ALIASES = {
    "audio/mpeg": "audio/mp3",
    "audio/x-wav": "audio/wav",
    "audio/wave": "audio/wav",
    "image/heif": "image/heic",
}


def true_type(label: str, data: str, adjusted: list[str]) -> str:
    """The type of base64 `data`. The label stands if the bytes show no type, or if it says that they are text."""
    try:
        found = _SIGNATURE.match(binascii.a2b_base64(data[:16].replace("-", "+").replace("_", "/")))
    except ValueError:
        return label
    if not found or label.startswith("text/"):
        return label
    shown = _TYPES[(found.lastindex or 0) - 1]
    if shown == _ALIASES.get(label, label):
        return label
    adjusted.append(f"corrected a media type to {shown}")
    return shown


def with_true_type(url: str, adjusted: list[str]) -> str:
    """A `data:` URL with the type that its bytes show. Any other URL is returned as it is."""
    head, marker, data = url[:256].partition(";base64,")
    if not marker or not head.startswith("data:"):
        return url
    label = head[5:].partition(";")[0]
    shown = true_type(label, data, adjusted)
    return url if shown == label else f"data:{shown}{url[len(head) :]}"
