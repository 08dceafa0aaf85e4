"""Multipart forms. As a request's body, a form is an object of texts and uploads, with a list for a repeated field."""

import secrets

from providers.wire.json import Json, to_text

_ESCAPES = {ord("\\"): "\\\\", ord('"'): "%22"} | {code: f"%{code:02X}" for code in range(32)}


class Form(Json):
    """A body that came as a form, and so goes up as one."""


class Upload:
    __slots__ = ("data", "filename", "media_type")

    def __init__(self, filename: str, media_type: str, data: bytes) -> None:
        self.filename, self.media_type, self.data = filename, media_type, data


def values_of(value: object) -> list[object]:
    return value if isinstance(value, list) else [] if value is None else [value]


def write_form(body: Json) -> tuple[str, bytes]:
    """A form's content type and its bytes."""
    boundary, pieces = secrets.token_hex(16), []
    for name, values in body.items():
        for value in values_of(values):
            head = f'--{boundary}\r\nContent-Disposition: form-data; name="{name.translate(_ESCAPES)}"'
            if isinstance(value, Upload):
                head += f'; filename="{value.filename.translate(_ESCAPES)}"'
                head += f"\r\nContent-Type: {value.media_type.translate(_ESCAPES)}"
                data = value.data
            else:
                data = (value if isinstance(value, str) else to_text(value)).encode()
            pieces += [f"{head}\r\n\r\n".encode(), data, b"\r\n"]
    return f"multipart/form-data; boundary={boundary}", b"".join([*pieces, f"--{boundary}--\r\n".encode()])
