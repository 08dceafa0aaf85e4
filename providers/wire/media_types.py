"""The type of media, as its first bytes or its URL show it. Providers refuse media labelled as another type."""

import binascii
import mimetypes
import posixpath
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
_BY_SUFFIX = mimetypes.types_map | {".webp": "image/webp", ".wav": "audio/wav"}


def type_by_suffix(url: str) -> str | None:
    return _BY_SUFFIX.get(posixpath.splitext(url.partition("#")[0].partition("?")[0])[1].lower())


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


def unwrapped(data: str, adjusted: list[str]) -> str:
    """Base64 on one line. The `base64` command and MIME libraries wrap it, and providers then refuse it."""
    if "\n" not in data[:80]:
        return data
    adjusted.append("removed line breaks from base64")
    return "".join(data.split())


def with_true_type(url: str, adjusted: list[str]) -> str:
    """A `data:` URL with the type that its bytes show. Any other URL is returned as it is."""
    head, marker, start = url[:256].partition(";base64,")
    if not marker or not head.startswith("data:"):
        return url
    label = head[5:].partition(";")[0]
    shown = true_type(label, start, adjusted)
    if shown == label and "\n" not in start:
        return url
    return f"data:{shown};base64,{unwrapped(url[len(head) + len(marker) :], adjusted)}"


def as_image_url(given: str, adjusted: list[str]) -> str:
    """An image's URL, with its true type. Bare base64 becomes a `data:` URL."""
    if ":" not in given[:16] and (shown := true_type("", given, [])):
        adjusted.append("sent bare base64 as a data URL")
        given = f"data:{shown};base64,{given}"
    return with_true_type(given, adjusted)
