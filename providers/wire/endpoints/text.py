"""Completions, moderations and rerank."""

from typing import Annotated, Any

from msgspec import Meta

from providers.wire.endpoints.endpoint import Events, Progress
from providers.wire.endpoints.form import values_of
from providers.wire.endpoints.meter import Meter
from providers.wire.errors import BadGeneration, Garbled
from providers.wire.estimate import estimate_tokens
from providers.wire.json import Json, Shape, dumps

Filled = Annotated[list[Any], Meta(min_length=1)]
Count = Annotated[int, Meta(ge=1, le=1000)]
_DOCUMENTS_IN_A_SEARCH = 100
_FAILED = ("error", "abort")


class CompletionRequest(Shape):
    prompt: str | Filled
    n: Count | None = None
    best_of: Count | None = None
    max_tokens: Annotated[int, Meta(le=2**31)] | None = None
    stream: bool | None = None


class ModerationRequest(Shape):
    input: str | Filled


class RerankRequest(Shape):
    query: str | dict[str, Any]
    documents: Filled


def measure_completion(body: Json) -> Meter:
    text, limit = dumps(body), body.get("max_tokens")
    outputs = _prompts(body) * max(body.get("n") or 1, body.get("best_of") or 1)
    is_limited = limit is not None and limit > 0 and "n_predict" not in body  # llama.cpp's own limit outranks it
    return Meter(estimate_tokens(text), len(text), None, limit if is_limited else None, outputs)


def check_completion(reply: Json, settings: Json) -> int:
    progress = _read_completion(reply, settings)
    if 0 < len(reply.get("choices") or ()) < _prompts(settings):
        raise BadGeneration("the reply does not hold a completion for each prompt")
    if not (progress.size or progress.may_be_empty):
        raise BadGeneration("the completion is empty")
    return progress.size


def _read_completion(event: Json, settings: Json) -> Progress:
    choices = event.get("choices") or ()
    reasons = [choice["finish_reason"] for choice in choices if choice.get("finish_reason")]
    if any(reason in _FAILED for reason in reasons):
        raise Garbled("the completion ended on an error")
    # An editor that asks what goes between two texts, or up to the end of a line, is often rightly told nothing.
    is_explained = bool(settings.get("suffix") or settings.get("stop")) or any(each != "stop" for each in reasons)
    size = sum(len(choice.get("text") or "") for choice in choices)
    return Progress(size, len(reasons), bool(reasons) and is_explained)


def _prompts(body: Json) -> int:
    """How many prompts a completion request has. A list of token ids is one prompt."""
    prompt = body.get("prompt", "")
    return 1 if isinstance(prompt, str) or any(isinstance(each, int) for each in prompt) else len(prompt)


COMPLETION_EVENTS = Events(
    _read_completion, lambda reply: [reply], lambda body: _prompts(body) * (body.get("n") or 1), fewest=_prompts
)


def measure_moderation(body: Json) -> Meter:
    text = dumps(body)
    return Meter(estimate_tokens(text), len(text))


def check_moderation(reply: Json, settings: Json) -> int:
    # A list of texts has a result for each. A list of parts is one input.
    inputs, results = values_of(settings["input"]), reply["results"]
    if len(results) < (len(inputs) if isinstance(inputs[0], str) else 1):
        raise BadGeneration("the reply does not hold a result for each input")
    # Mistral has no `flagged`, and gives only the categories.
    if not all(isinstance(each.get("flagged"), bool) or each["categories"] for each in results):
        raise BadGeneration("the reply holds a result with no verdict")
    return 0


def measure_rerank(body: Json) -> Meter:
    """Estimates a rerank's tokens and searches. The query counts once for each document."""
    documents, query, text = len(body["documents"]), dumps(body["query"]), dumps(body)
    tokens = estimate_tokens(text) + estimate_tokens(query) * (documents - 1)
    searches = -(-documents // _DOCUMENTS_IN_A_SEARCH)
    return Meter(tokens, len(text) + len(query) * documents, most_quantity=searches)


def check_rerank(reply: Json, settings: Json) -> int:
    results, documents = reply["results"], range(len(settings["documents"]))
    if not results or not all(
        type(each["index"]) is int and each["index"] in documents and type(each["relevance_score"]) in (int, float)
        for each in results
    ):
        raise BadGeneration("the reply holds no ranking of the documents")
    return 0
