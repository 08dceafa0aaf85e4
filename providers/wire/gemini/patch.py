"""Changes to a body that is already Gemini: the target's quirks and limit, and other issuers' reasoning."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from urllib.parse import quote

from providers.wire.envelope import is_sealed
from providers.wire.gemini.signatures import PLACEHOLDER
from providers.wire.gemini.spelling import camel, evened, listed, role_of, spelled
from providers.wire.json import Json, without
from providers.wire.protocol import CachedReasoning, Destination
from providers.wire.tool_names import CallIds, ToolRules

TOOL_RULES = ToolRules(name=re.compile(r"[A-Za-z_][A-Za-z0-9_.:-]{0,127}"), call_id=re.compile(r".+", re.DOTALL))
_SIGNATURE_FIELDS = ("thoughtSignature", "thought_signature")
ID_HOLDERS = ("functionCall", "function_call", "functionResponse", "function_response")


def model_path(model: str) -> str:
    """A model's path. Slashes are quoted too, so that no model name can lead to another endpoint."""
    return f"/models/{quote(model.removeprefix('models/'), safe=':@')}"


def path(model: str, stream: bool) -> str:
    return model_path(model) + (":streamGenerateContent?alt=sse" if stream else ":generateContent")


def count_request(body: Json, model: str) -> tuple[str, Json]:
    if body.keys() != {"contents"}:
        body = {"generateContentRequest": body | {"model": f"models/{model.removeprefix('models/')}"}}
    return f"{model_path(model)}:countTokens", body


def append_exchange(body: Json, output: str, prompt: str) -> Json:
    exchange = [{"role": "model", "parts": [{"text": output}]}, {"role": "user", "parts": [{"text": prompt}]}]
    return body | {"contents": listed(body["contents"]) + (exchange if output else exchange[1:])}


def override_sampling(body: Json, settings: Json) -> Json:
    field = spelled(body, "generation_config")
    generation = without(body.get(field) or {}, *settings)
    return body | {field: generation | {camel(name): value for name, value in settings.items()}}


def forward(body: Json, cached_reasoning: CachedReasoning, destination: Destination) -> Json:
    quirks = destination.quirks
    contents = given = listed(body["contents"])
    if quirks.drop_reasoning_state or _has_envelope(contents):
        contents = list(_without_reasoning(contents, everywhere=quirks.drop_reasoning_state))
        if contents != given:
            foreign = "dropped reasoning that this target did not issue"
            destination.note("dropped reasoning state" if quirks.drop_reasoning_state else foreign)
    if quirks.tool_ids != "auto":
        before, contents = contents, list(_with_ids(contents, CallIds(TOOL_RULES.id_shape(quirks.tool_ids))))
        if contents != before:
            destination.note("rewrote tool-call ids")
    return _clamped(body if contents == given else body | {"contents": contents}, destination)


def _clamped(body: Json, destination: Destination) -> Json:
    field = spelled(body, "generation_config")
    generation = body.get(field) or {}
    name = spelled(generation, "max_output_tokens")
    limit = destination.clamp("maxOutputTokens", generation.get(name))
    return body if limit == generation.get(name) else body | {field: generation | {name: limit}}


def _parts(content: Json) -> list[Json]:
    return listed(content.get("parts") or [])


def _with_parts(content: Json, parts: list[Json]) -> Json:
    return content if parts == _parts(content) else content | {"parts": parts}


def _signature(part: Json) -> object:
    return part.get("thoughtSignature") or part.get("thought_signature")


def _has_envelope(contents: Sequence[Json]) -> bool:
    for content in contents:
        parts = content.get("parts") or []
        for part in parts if isinstance(parts, list) else (parts,):
            if ("thoughtSignature" in part or "thought_signature" in part) and is_sealed(_signature(part)):
                return True
    return False


def _without_reasoning(contents: Sequence[Json], *, everywhere: bool) -> Iterator[Json]:
    """Removes reasoning from turns that another protocol wrote, or from all. An envelope marks its whole turn."""
    for role, group in groupby(contents, role_of):
        turn = list(group)
        if _has_envelope(turn) or (everywhere and role == "model"):
            yield from (_with_parts(content, parts) for content in turn if (parts := list(_unsigned(content))))
        else:
            yield from turn


def _unsigned(content: Json) -> Iterator[Json]:
    first_call = True
    for part in _parts(content):
        bare = without(part, *_SIGNATURE_FIELDS)
        if part.get("functionCall") or part.get("function_call"):
            yield bare | {"thoughtSignature": PLACEHOLDER} if first_call or _signature(part) else part
            first_call = False
        elif not part.get("thought") and evened(bare) not in ({}, {"text": ""}):
            yield bare


def _with_ids(contents: Sequence[Json], ids: CallIds) -> Iterator[Json]:
    for role, turn in groupby(contents, role_of):
        if role == "model":
            ids.start_turn()
        yield from (_with_parts(content, [_with_id(part, ids) for part in _parts(content)]) for content in turn)


def _with_id(part: Json, ids: CallIds) -> Json:
    for field in ID_HOLDERS:
        if isinstance(holder := part.get(field), dict) and holder.get("id"):
            rewrite = ids.of_call if field.lower().endswith("call") else ids.of_result
            return part | {field: holder | {"id": rewrite(str(holder["id"]))}}
    return part
