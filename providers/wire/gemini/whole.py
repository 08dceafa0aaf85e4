"""Between a whole Gemini reply and its chunks, which have the same shape."""

from collections.abc import Iterator, Sequence

from providers.wire.errors import UpstreamError
from providers.wire.json import Json, without

_TEXT_FIELDS = frozenset(("text", "thought", "thoughtSignature"))
_GROWING = ("citationMetadata", "groundingMetadata", "urlContextMetadata", "logprobsResult")


def unfold(body: Json) -> Sequence[Json]:
    if "candidates" not in body and body.keys() & {"error", "message", "detail"}:
        raise UpstreamError(body)
    return (body,)


def fold(chunks: Sequence[Json]) -> Json:
    body: Json = {}
    pieces: dict[int, list[Json]] = {}
    for chunk in chunks:
        body |= chunk
        for candidate in chunk.get("candidates") or ():
            pieces.setdefault(candidate.get("index") or 0, []).append(candidate)
    return body | {"candidates": [_candidate(pieces[index]) for index in sorted(pieces)]} if pieces else body


def _candidate(pieces: list[Json]) -> Json:
    whole: Json = {}
    parts: list[Json] = []
    for piece in pieces:
        for name, value in piece.items():
            if name == "content" and value:
                parts += value.get("parts") or ()
                whole[name] = {"role": "model"} | value
            elif name in _GROWING and isinstance(value, dict):
                _grow(whole.setdefault(name, {}), value)
            elif value is not None:
                whole[name] = value
    if parts:
        whole["content"]["parts"] = list(_joined(parts)) or parts[:1]
    return whole


def _grow(whole: Json, piece: Json) -> None:
    for name, value in piece.items():
        if isinstance(value, list):
            whole.setdefault(name, []).extend(value)
        elif value is not None:
            whole[name] = value


def _joined(parts: list[Json]) -> Iterator[Json]:
    runs: list[list[Json]] = []
    for part in parts:
        if part.get("text") == "" and without(part, "thought") == {"text": ""}:
            continue
        if runs and _continues(runs[-1][0], part):
            runs[-1].append(part)
        else:
            runs.append([part])
    for first, *rest in runs:
        yield first | {"text": "".join([part["text"] for part in (first, *rest)])} if rest else first


def _continues(first: Json, part: Json) -> bool:
    """Whether a part continues the one before it. A signature starts a part of its own."""
    both_text = all(one.get("text") and _TEXT_FIELDS.issuperset(one) for one in (first, part))
    return both_text and first.get("thought") == part.get("thought") and "thoughtSignature" not in part


def model_list(names: Sequence[str]) -> Json:
    methods = ["generateContent", "streamGenerateContent", "countTokens"]
    models = [{"name": f"models/{name}", "displayName": name, "supportedGenerationMethods": methods} for name in names]
    return {"models": models}
