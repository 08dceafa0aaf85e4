"""Parses a multipart body, in memory, with Django's parser."""

from io import BytesIO

from django.core.exceptions import RequestDataTooBig, SuspiciousOperation, TooManyFieldsSent, TooManyFilesSent
from django.core.files.uploadhandler import MemoryFileUploadHandler
from django.http.multipartparser import MultiPartParser, MultiPartParserError
from django.utils.http import parse_header_parameters

from providers.wire.endpoints.form import Form, Upload
from providers.wire.errors import Category, InvalidRequest, Problem
from providers.wire.json import Json


class _InMemory(MemoryFileUploadHandler):
    """Keeps a file of any size, since the request's lease has made room for it."""

    activated = True

    def handle_raw_input(self, *args: object, **kwargs: object) -> None:
        pass


def is_form(content_type: str) -> bool:
    return content_type.lower().startswith("multipart/form-data")


def parse_form(raw: bytes, content_type: str) -> Json:
    meta = {"CONTENT_TYPE": "multipart/" + content_type.partition("/")[2], "CONTENT_LENGTH": len(raw)}
    try:
        parser = MultiPartParser(meta, BytesIO(raw), [_InMemory()], "utf-8")
        # Django would leave out a last part that was cut, and say nothing.
        if f"--{parse_header_parameters(content_type)[1]['boundary']}--".encode() not in raw:
            raise InvalidRequest("The form ends before its closing boundary.")
        texts, files = parser.parse()
    except (RequestDataTooBig, TooManyFieldsSent, TooManyFilesSent):
        raise Problem(Category.TOO_LARGE, "The form has too many fields or files, or too much text.") from None
    except (MultiPartParserError, SuspiciousOperation, LookupError, ValueError) as error:
        raise InvalidRequest(f"The request body is not a valid multipart form: {str(error)[:200]!r}") from None
    fields: dict[str, list[object]] = {name: list(values) for name, values in texts.lists()}
    for name, uploads in files.lists():
        fields.setdefault(name, []).extend(
            Upload(each.name or "", each.content_type or "application/octet-stream", each.read()) for each in uploads
        )
    return Form({name: values[0] if len(values) == 1 else values for name, values in fields.items()})
