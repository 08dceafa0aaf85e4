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
_UNITS = {"ms": 0.001, "mi": 0.001, "s": 1, "m": 60, "h": 3600}
_DURATION = re.compile(
    r"(\d{1,9}(?:\.\d{1,9})?) ?(?:(mi)llis\w*|(ms)|(s)(?:ec\w*)?|(m)(?:in\w*)?|(h)(?:ours?|rs?)?)(?![a-z])"
)
_IN_WORDS = re.compile(rf"(?:try again|retry) (?:in|after) ((?:{_DURATION.pattern} ?)+)", re.IGNORECASE)


def stated_wait(status: int, headers: Mapping[str, str], objects: Sequence[Json], message: str) -> float | None:
    """The seconds that an upstream asked to wait. Of two headers that disagree, the longer counts."""
    for waits in (_in_headers(headers), _in_body(objects, message), _in_quota_headers(status, headers)):
        if usable := [wait for wait in waits if wait > 0]:
            return min(max(usable), LONGEST_WAIT)
    return SHORTEST_WAIT if status == 429 and headers.get("retry-after") == "0" else None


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
            reset = headers.get(f"x-ratelimit-reset-{quota}", "")
            yield _duration(reset) or _number(reset)


def _duration(text: str) -> float:
    return sum(float(amount) * _UNITS["".join(unit)] for amount, *unit in _DURATION.findall(text))


def _number(value: object) -> float:
    try:
        number = float(str(value))
    except ValueError:
        return 0
    return number if math.isfinite(number) else 0
