"""The one reader of upstream errors: status, headers and body in, a Failure out."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import msgspec

from providers.failures.failure import Blame, Failure
from providers.failures.waits import stated_wait
from providers.failures.wordings import IMPLIED_STATUSES, MEANINGS, RULES, STATUSES, Meaning
from providers.wire.errors import Category
from providers.wire.json import Json, loads, to_text
from providers.wire.quirks import Quirks

MAX_MESSAGE = 2000
_CODE_FIELDS = ("code", "type", "status", "reason", "error_type", "error_code")
_QUOTED_INPUT = re.compile(r"""(["']input["']|\binput_value|\b(on|for|with) (input|prompt)) ?[:=].*""", re.DOTALL)
_IDENTIFIERS = re.compile(
    r"\b(sk|gsk|xai|pplx|hf|nvapi|csk|org|proj|acct)[-_][\w*.-]{8,}[\w*]|\buser[-_](?=\w*\d)\w{16,}|\bAIza[\w-]{20,}"
    r"|[\w-]*\*{3,}[\w-]*"  # a key, partly starred out
    r"|(?<=projects/)[\w-]+|(?<=project_number:)\d+"
    r"|(?:(?<=team )|(?<=organization )|(?<=organization \()|(?<=account ))[0-9a-f-]{32,36}"
)


@dataclass(frozen=True)
class Source:
    """What the classifier must know of the upstream that spoke."""

    url: str
    quirks: Quirks
    secrets: Sequence[str] = ()


def classify_body(status: int, headers: Mapping[str, str], body: bytes, source: Source) -> Failure:
    """Classifies an error response. Its content type is ignored, since DeepSeek sends JSON as octet-stream."""
    with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return classify(status, headers, loads(body), source)
    text = body.decode(errors="replace").strip()
    if not text.startswith("<"):
        return classify(status, headers, text, source)
    if status == 403:  # a firewall that disliked this request, not the provider refusing the key
        return Failure(Blame.CHANCE, Category.UNAVAILABLE, f"{source.url} answered 403 with a web page")
    return classify(status, headers, "a web page", source)


def classify(status: int, headers: Mapping[str, str], payload: object, source: Source) -> Failure:
    """Classifies a parsed error. Status 200 means that it came inside a reply; its real status is inferred."""
    objects = list(_error_objects(payload))
    values = [error[field] for error in objects for field in _CODE_FIELDS if field in error]
    codes = [value.lower() for value in values if isinstance(value, str)]
    message = _message(payload, objects)
    if status == 200:
        status, headers = _implied_status(objects, codes), {}
    wait = stated_wait(status, headers, objects, message)
    blame, category = _meaning(status, codes, message, source.quirks)
    if status == 402 and wait:  # OpenRouter's cap on spend in flight
        blame, category = MEANINGS["rate_limit"]
    if not message or not objects or status in (404, 405):  # most likely a wrong base URL
        message = f"{source.url} answered {status}{': ' if message else ''}{message}"
    own_code = next((error["code"] for error in objects if isinstance(error.get("code"), str)), None)
    return Failure(
        blame,
        category,
        redact(message, source.secrets),
        redact(own_code[:100], source.secrets) if own_code else None,
        wait if blame in (Blame.RATE_LIMIT, Blame.SERVER) else None,
    )


def redact(text: str, secrets: Sequence[str]) -> str:
    # A header's value may be "Bearer x", of which an upstream echoes only the x.
    for word in (word for secret in secrets for word in secret.split()):
        if len(word) >= 8:
            text = text.replace(word, "[redacted]")
        elif len(word) >= 4 and word in secrets:  # as a whole word only: "test" is also in "latest"
            text = re.sub(rf"(?<![\w-]){re.escape(word)}(?![\w-])", "[redacted]", text)
    return _IDENTIFIERS.sub("[redacted]", text[:MAX_MESSAGE]).replace("\0", "")


def without_quoted_input(message: str) -> str:
    """An error's message, cut where it starts to quote the request, so that it can be stored."""
    return _QUOTED_INPUT.sub("[the rest quotes the request]", message)


def _meaning(status: int, codes: list[str], message: str, quirks: Quirks) -> Meaning:
    message = message[:MAX_MESSAGE]
    for kind, phrases in quirks.error_patterns.items():
        if any(phrase.lower() in message.lower() or phrase.lower() in codes for phrase in phrases):
            return MEANINGS[kind]
    for rule in RULES:
        applies = not rule.statuses or status in rule.statuses
        if applies and (not rule.codes.isdisjoint(codes) or (rule.words and rule.words.search(message))):
            return rule.meaning
    if status in STATUSES:
        return STATUSES[status]
    if status < 400:
        return Blame.SERVER, Category.INVALID_RESPONSE
    return MEANINGS["invalid_request" if status < 500 else "unavailable"]


def _error_objects(value: object, depth: int = 0) -> Iterator[Json]:
    """Every object that may describe the error, outermost first."""
    if depth > 6:
        return
    if isinstance(value, list):
        for item in value[:10]:
            yield from _error_objects(item, depth + 1)
    elif isinstance(value, dict):
        yield value
        for name in ("error", "innererror", "details", "response"):
            yield from _error_objects(value.get(name), depth + 1)
        if "message" in value:  # elsewhere, metadata is the client's own
            yield from _error_objects(value.get("metadata"), depth + 1)


def _message(payload: object, objects: list[Json]) -> str:
    if isinstance(payload, str):
        return payload
    # OpenRouter's own message may be only "Provider returned error", with the cause in `raw`.
    raw = next((error["raw"] for error in objects if error.get("raw")), None)
    for field in ("message", "error", "detail"):
        for error in objects:
            if (text := error.get(field)) and (field != "error" or isinstance(text, str)):
                return ": ".join(part if isinstance(part, str) else to_text(part) for part in (text, raw) if part)
    return ""


def _implied_status(objects: list[Json], codes: list[str]) -> int:
    for error in objects:
        for field in ("status_code", "code", "status"):
            if re.fullmatch(r"[45]\d\d", value := str(error.get(field))):
                return int(value)
    return next((IMPLIED_STATUSES[code] for code in codes if code in IMPLIED_STATUSES), 500)
