"""Joins adjacent Chat messages for templates that demand alternating roles. Live traffic and the probe share it."""

from collections.abc import Sequence
from itertools import groupby

from providers.wire.json import Json


def merge_messages(messages: Sequence[Json]) -> list[Json]:
    """Each run of plain system messages becomes one, and so does each run of plain user messages."""
    merged: list[Json] = []
    for role, group in groupby(messages, _mergeable_role):
        run = list(group)
        if role is None or len(run) == 1:
            merged += run
        else:
            merged.append({"role": role, "content": _join([message["content"] for message in run])})
    return merged


def _mergeable_role(message: Json) -> str | None:
    # Any field besides role and content describes that one message, which must therefore stay one message.
    plain = len(message) == 2 and isinstance(message.get("content"), str | list)
    return message["role"] if plain and message.get("role") in ("system", "user") else None


def _join(contents: list[str | list[Json]]) -> str | list[Json]:
    texts = [content for content in contents if isinstance(content, str)]
    if len(texts) == len(contents):
        return "\n".join(texts)
    return [
        part
        for content in contents
        for part in ([{"type": "text", "text": content}] if isinstance(content, str) else content)
    ]
