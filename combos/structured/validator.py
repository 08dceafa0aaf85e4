"""Compiles a schema and finds a reply's first fault. Run as a script, it does so for a parent process.

It imports nothing of the project, so that the script starts quickly and stays small.
"""

import resource
import signal
import sys
from functools import lru_cache
from typing import NamedTuple

import jsonschema_rs
import msgspec

SECONDS = 2
MEMORY_BYTES = 2**30
MAX_MESSAGE = 1000


class Fault(NamedTuple):
    summary: str  # quotes no value, so it may be logged
    message: str


class BadSchema(Exception):
    pass


def _never_fetch(uri: str) -> None:
    raise ValueError("a $ref is never fetched; put the definition in the schema")


@lru_cache(maxsize=128)
def compiled(schema: bytes) -> jsonschema_rs.Validator:
    try:
        # Formats only annotate, as they do in the current draft.
        return jsonschema_rs.validator_for(msgspec.json.decode(schema), retriever=_never_fetch, validate_formats=False)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise BadSchema(str(getattr(error, "message", error))[:MAX_MESSAGE]) from None


def first_fault(schema: bytes | None, text: str) -> Fault | None:
    """With no schema, any JSON will do."""
    try:
        value = msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        return Fault("is not JSON", f"The output is not valid JSON: {error}")
    if schema is None:
        return None
    try:
        validator = compiled(schema)
        if not validator.is_valid(value):
            validator.validate(value)
    except jsonschema_rs.ValidationError as error:
        pointer = "".join(f"/{str(step).replace('~', '~0').replace('/', '~1')}" for step in error.instance_path)
        where, keyword = f'at "{pointer}"', error.schema_path[-1] if error.schema_path else "the schema"
        complaint = error.message if len(error.message) <= MAX_MESSAGE else f"…{error.message[-MAX_MESSAGE:]}"
        return Fault(f"breaks `{keyword}` {where}"[:MAX_MESSAGE], f"{complaint} ({where})")
    except ValueError as error:
        return Fault("cannot be validated", f"The output cannot be validated: {error}")
    return None


def serve() -> None:
    """A line of [schema, text or null] in, a line of [schema's error, fault] out, until the parent goes."""
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for line in sys.stdin.buffer:
        # With no handler, the alarm ends the process even in the middle of native code.
        signal.alarm(SECONDS)
        schema, text = msgspec.json.decode(line, type=tuple[msgspec.Raw, str | None])
        answer: tuple[str | None, Fault | None]
        try:
            compiled(bytes(schema))
            answer = None, None if text is None else first_fault(bytes(schema), text)
        except BadSchema as error:
            answer = str(error), None
        signal.alarm(0)
        sys.stdout.buffer.write(msgspec.json.encode(answer) + b"\n")
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    serve()
