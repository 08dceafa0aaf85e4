"""Compiles a schema and finds a reply's first violation. Run as a script, it does so for a parent process.

It imports nothing of the project, so that the script starts quickly and stays small.
"""

import resource
import signal
import sys
import time
from functools import lru_cache
from typing import NamedTuple

import jsonschema_rs
import msgspec

SECONDS = 2
MEMORY_BYTES = 256 * 2**20  # and MEMORY_PER_BYTE for each byte of the schema and the reply
MEMORY_PER_BYTE = 12
PATTERN_CACHE_BYTES = 64 * 1024
# A process keeps the memory that it once needed, and cannot have needed much below these.
RETIRE_AFTER_CPU_SECONDS = 0.25
RETIRE_AFTER_BYTES = 2**20
MAX_MESSAGE = 1000


class Violation(NamedTuple):
    summary: str  # quotes no value, so it may be logged
    message: str


class BadSchema(Exception):
    pass


def _never_fetch(uri: str) -> None:
    raise ValueError("a $ref is never fetched; put the definition in the schema")


def compiled(schema: bytes) -> jsonschema_rs.Validator:
    return _with_patterns(schema) if b'"pattern' in schema else _plain(schema)


def _compile(schema: bytes) -> jsonschema_rs.Validator:
    try:
        return jsonschema_rs.validator_for(
            msgspec.json.decode(schema),
            retriever=_never_fetch,
            validate_formats=False,  # formats only annotate, as they do in the current draft
            pattern_options=jsonschema_rs.FancyRegexOptions(dfa_size_limit=PATTERN_CACHE_BYTES),
        )
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise BadSchema(str(getattr(error, "message", error))[:MAX_MESSAGE]) from None


# Compiled patterns are large, so fewer of those schemas are kept.
_plain, _with_patterns = lru_cache(128)(_compile), lru_cache(16)(_compile)


def first_violation(schema: bytes | None, text: str) -> Violation | None:
    """The first way in which the text breaks the schema. With no schema, any JSON passes."""
    try:
        value = msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        return Violation("is not JSON", f"The output is not valid JSON: {error}")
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
        return Violation(f"breaks `{keyword}` {where}"[:MAX_MESSAGE], f"{complaint} ({where})")
    except ValueError as error:
        return Violation("cannot be validated", f"The output cannot be validated: {error}")
    return None


def serve() -> None:
    """Runs as a worker: reads lines of [schema, text or null], and writes lines of [schema error, violation, spent]."""
    retire_at, (_, most) = time.process_time() + RETIRE_AFTER_CPU_SECONDS, resource.getrlimit(resource.RLIMIT_AS)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for line in sys.stdin.buffer:
        if sys.platform == "linux":
            limit = MEMORY_BYTES + MEMORY_PER_BYTE * len(line)
            resource.setrlimit(
                resource.RLIMIT_AS, (limit if most == resource.RLIM_INFINITY else min(limit, most), most)
            )
        # With no handler, this ends the process even in native code. It counts CPU time, as the machine may be busy.
        signal.setitimer(signal.ITIMER_PROF, SECONDS)
        schema, text = msgspec.json.decode(line, type=tuple[msgspec.Raw, str | None])
        answer: tuple[str | None, Violation | None]
        try:
            compiled(bytes(schema))
            answer = None, None if text is None else first_violation(bytes(schema), text)
        except BadSchema as error:
            answer = str(error), None
        signal.setitimer(signal.ITIMER_PROF, 0)
        is_spent = time.process_time() > retire_at or len(line) > RETIRE_AFTER_BYTES
        sys.stdout.buffer.write(msgspec.json.encode((*answer, is_spent)) + b"\n")
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    serve()
