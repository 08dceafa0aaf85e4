"""AWS's binary event stream, and the errors that Bedrock's protocols share."""

import struct
from zlib import crc32

from tests.support.fake.exchange import encode

CONTENT_TYPE = "application/vnd.amazon.eventstream"
EXCEPTIONS = {
    400: "validationException",
    403: "accessDeniedException",
    408: "modelTimeoutException",
    424: "modelStreamErrorException",
    429: "throttlingException",
    503: "serviceUnavailableException",
}


def message(payload, **headers):
    """One message. A header given as `event_type` is written as `:event-type`."""
    pairs = [(f":{name}".replace("_", "-").encode(), value.encode()) for name, value in headers.items()]
    return framed(b"".join(bytes([len(n)]) + n + struct.pack(">BH", 7, len(v)) + v for n, v in pairs), payload)


def framed(headers, payload):
    lengths = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    body = lengths + struct.pack(">I", crc32(lengths)) + headers + payload
    return body + struct.pack(">I", crc32(body))


def event(name, /, **fields):
    padded = encode(fields | {"p": "abcdefgh"})  # Bedrock pads each event, to hide its length
    return message(padded, event_type=name, content_type="application/json", message_type="event")


def error(error):
    return {"message": error.message} | error.extra


def error_frame(failure):
    kind = failure.code or EXCEPTIONS.get(failure.status, "internalServerException")
    return message(encode(error(failure)), exception_type=kind, message_type="exception")


def garbled(frame):
    return frame[:-9] + bytes([frame[-9] ^ 1]) + frame[-8:]


def token_count(tokens):
    return {"inputTokens": tokens}
