"""The wait that an upstream asks for, wherever it put it."""

import math
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz

from providers.wire.json import Json

LONGEST_WAIT = 24 * 3600
SHORTEST_WAIT = 0.25  # what "retry after 0" is taken for
_UNITS = {"ms": 0.001, "mi": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400, "mo": 30 * 86_400}
_DURATION = re.compile(
    r"(\d{1,9}(?:\.\d{1,9})?|\b(?:an?|one)(?= )) ?"
    r"(?:(mi)llis\w*|(ms)|(s)(?:ec\w*)?|(m)(?:in\w*)?|(h)(?:ours?|rs?)?|(d)(?:ays?)?|(w)eeks?|(mo)nths?)(?![a-z])"
)
_IN_WORDS = re.compile(
    r"(?:(?:try again|retry|resets?) (?:in|after)|wait(?: for)?) (?:about |~)?"
    rf"((?:{_DURATION.pattern},?(?: and)? ?){{1,6}})",
    re.IGNORECASE,
)


def stated_wait(status: int, headers: Mapping[str, str], objects: Sequence[Json], wording: str) -> float | None:
    """The seconds that an upstream asked to wait. Of two headers that disagree, the longer counts.

    `wording` is the message of a rate limit or a quota error. That of any other error may be a model's output.
    """
    for waits in (_in_headers(headers), _in_body(objects, wording), _in_quota_headers(status, headers)):
        if usable := [wait for wait in waits if wait > 0]:
            return min(max(usable), LONGEST_WAIT)
    return SHORTEST_WAIT if status == 429 and headers.get("retry-after") == "0" else None


def worded_wait(message: str) -> str:
    """The words of a message that ask for a wait, if any."""
    return words[0] if (words := _IN_WORDS.search(message)) else ""


def _in_headers(headers: Mapping[str, str]) -> Iterator[float]:
    yield _number(headers.get("retry-after-ms")) / 1000
    yield _number(value := headers.get("retry-after", ""))
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(value):
            yield mktime_tz(date) - time.time()


def _in_body(objects: Sequence[Json], message: str) -> Iterator[float]:
    for error in objects:
        yield _duration(str(error.get("retryDelay", "")))
        yield _number(error.get("resets_in_seconds"))
    if words := _IN_WORDS.search(message):
        yield _duration(words[1].lower())


def _in_quota_headers(status: int, headers: Mapping[str, str]) -> Iterator[float]:
    for quota in ("requests", "tokens"):
        if status == 429 and headers.get(f"x-ratelimit-remaining-{quota}") == "0":
            yield seconds_in(headers.get(f"x-ratelimit-reset-{quota}", ""))


def seconds_in(text: str) -> float:
    """Reads a duration such as "6m0s", or a bare number of seconds. Anything else is 0."""
    return _duration(text) or _number(text)


def _duration(text: str) -> float:
    parts = _DURATION.findall(text)
    return sum((1 if amount.isalpha() else float(amount)) * _UNITS["".join(unit)] for amount, *unit in parts)


def _number(value: object) -> float:
    try:
        number = float(str(value))
    except ValueError:
        return 0
    return number if math.isfinite(number) else 0
