"""Plays one answer onto a connection."""

from tests.support.fake import bedrock_messages, chat, converse, gemini, messages, responses
from tests.support.fake.answers import FOREVER, Cut, EndEarly, Error, Fail, Garble, Raw, Reset, Silence
from tests.support.fake.connection import pause
from tests.support.fake.exchange import Piece, encode

DIALECTS = {"chat": chat, "responses": responses, "messages": messages, "gemini": gemini}
BEDROCK_DIALECTS = {"converse": converse, "bedrock-messages": bedrock_messages}
DIALECTS |= BEDROCK_DIALECTS
EVENT_STREAM = "text/event-stream"


async def deliver(answer, request, connection, signer):
    dialect = DIALECTS[request.protocol]
    await pause(answer.wait)
    match answer:
        case Reset():
            connection.reset()
        case Silence():
            await pause(FOREVER)
        case Error():
            connection.respond(answer.status, encode(dialect.error(answer)), answer.headers)
        case Raw():
            await _raw(answer, connection)
        case _ if request.protocol == "gemini" and request.stream and "alt=sse" not in request.query:
            await _whole(answer, encode([dialect.whole(answer, request, signer)]), dialect, connection)
        case _ if request.stream if answer.stream is None else answer.stream:
            await _stream(answer, *dialect.stream(answer, request, signer), dialect, connection)
        case _:
            await _whole(answer, encode(dialect.whole(answer, request, signer)), dialect, connection)


def _as_bytes(body):
    return encode(body) if isinstance(body, dict) else body.encode() if isinstance(body, str) else body


async def _raw(raw, connection):
    if not isinstance(raw.body, list):
        connection.respond(raw.status, _as_bytes(raw.body), raw.headers, raw.content_type or "application/json")
        return
    connection.start(raw.status, raw.content_type or EVENT_STREAM, raw.headers)
    for chunk in raw.body:
        await connection.send(_as_bytes(chunk))
        await pause(0.001)  # so that the peer tends to read each write by itself
    connection.cut() if raw.cut else connection.end()


async def _whole(reply, body, dialect, connection):
    await pause(reply.first_token)
    fault, middle = reply.fault, len(body) // 2
    if fault is None:
        connection.respond(200, body, reply.headers)
        return
    connection.start(200, "application/json", reply.headers)
    await connection.send(encode(dialect.error(fault.error)) if isinstance(fault, Fail) else body[:middle])
    await pause(fault.wait)
    if isinstance(fault, Cut):
        connection.cut()
        return
    if not isinstance(fault, EndEarly | Fail):
        await connection.send(body[middle:-1] if isinstance(fault, Garble) else body[middle:])
    connection.end()


async def _stream(reply, frames, ending, dialect, connection):
    pieces = [index for index, frame in enumerate(frames) if isinstance(frame, Piece)]
    first = pieces[0] if pieces else len(frames)
    fault = reply.fault
    strike = None
    if fault:
        strike = [first, *(index + 1 for index in pieces), len(frames)][min(fault.after, len(pieces) + 1)]
    connection.start(200, getattr(dialect, "CONTENT_TYPE", EVENT_STREAM), reply.headers)
    for index, frame in enumerate(frames + ending):
        if index == first:
            await pause(reply.first_token)
        elif isinstance(frame, Piece):
            await pause(reply.pace)
        if index == strike:
            await pause(fault.wait)
            match fault:
                case Cut():
                    connection.cut()
                    return
                case Fail():
                    await connection.send(dialect.error_frame(fault.error))
                    break
                case EndEarly():
                    break
                case Garble() if hasattr(dialect, "garbled"):
                    frame = dialect.garbled(frame)
                case Garble():
                    frame = (
                        frame[: (frame.index(b"data: ") + len(frame)) // 2].decode(errors="ignore").encode() + b"\n\n"
                    )
        await connection.send(frame)
    await pause(reply.linger)
    connection.end()
