"""Answers in Messages, as Bedrock's InvokeModel wraps it."""

import base64

from tests.support.fake import messages
from tests.support.fake.event_stream import CONTENT_TYPE, error, error_frame, event, garbled, token_count
from tests.support.fake.exchange import Piece
from tests.support.fake.messages import whole

__all__ = ["CONTENT_TYPE", "error", "error_frame", "garbled", "stream", "token_count", "whole"]


def stream(reply, request, signer):
    return tuple(list(map(_chunk, frames)) for frames in messages.stream(reply, request, signer))


def _chunk(frame):
    chunk = event("chunk", bytes=base64.b64encode(frame.partition(b"data: ")[2].strip()).decode())
    return Piece(chunk) if isinstance(frame, Piece) else chunk
