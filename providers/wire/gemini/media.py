"""Media parts, both ways."""

import re

from providers.wire.conversation import Media, kind_of
from providers.wire.errors import Unsupported
from providers.wire.gemini.spelling import Fields, read
from providers.wire.json import Json
from providers.wire.lowering import is_text_document
from providers.wire.media_types import type_by_suffix

_PUBLIC_URL = re.compile(r"https?://(?!generativelanguage\.googleapis\.com/)", re.IGNORECASE)
_YOUTUBE = re.compile(r"https?://(\w+\.)?(youtube\.com|youtu\.be)/", re.IGNORECASE)
_USUAL_TYPES = {"image": "image/jpeg", "audio": "audio/mpeg", "video": "video/mp4", "document": "application/pdf"}


class _Blob(Fields):
    mime_type: str
    data: str
    display_name: str | None = None


class _File(Fields):
    file_uri: str
    mime_type: str | None = None
    display_name: str | None = None


def carries(media: Media) -> bool:
    """Whether Gemini takes this as a file. It refuses many text types as files, and takes them all as text."""
    return not is_text_document(media)


def read_inline(given: Json, place: str) -> Media:
    blob = read(given, _Blob, f"{place}.inlineData")
    data = blob.data.replace("-", "+").replace("_", "/")
    if len(data) % 4:
        data = "".join(data.split())
        data += "=" * (-len(data) % 4)
    return Media(kind_of(blob.mime_type), blob.mime_type, data, name=blob.display_name)


def read_file(given: Json, place: str) -> Media:
    file = read(given, _File, f"{place}.fileData")
    if not _PUBLIC_URL.match(file.file_uri):
        raise Unsupported(f"a file stored with Google at `{place}`")
    media_type = file.mime_type or _type_by_url(file.file_uri)
    return Media(kind_of(media_type or ""), media_type, url=file.file_uri, name=file.display_name)


def write_media(media: Media) -> Json:
    if media.url is None:
        return {"inlineData": {"mimeType": media.media_type, "data": media.data}}
    # Gemini wants a type, which other protocols do not give for a URL, and the gateway fetches nothing.
    guess = _type_by_url(media.url)
    media_type = media.media_type or (guess if guess and kind_of(guess) == media.kind else _USUAL_TYPES[media.kind])
    return {"fileData": {"mimeType": media_type, "fileUri": media.url}}


def _type_by_url(url: str) -> str | None:
    return _USUAL_TYPES["video"] if _YOUTUBE.match(url) else type_by_suffix(url)
