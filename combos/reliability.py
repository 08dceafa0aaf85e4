"""How often each target has answered badly of late, for the strategy `most_reliable`.

It is kept for each client key, since a bad answer may be the request's own doing and must not steer another key.
"""

import math
from collections import defaultdict
from typing import NamedTuple

from providers.attempt import Attempt, Verdict
from providers.clock import Clock
from providers.failures.failure import Blame

RECORDS_PER_KEY = 1000  # clients choose the model names behind a wildcard
HALF_LIFE_SECONDS = 1800
_KEPT_BY_EACH_ATTEMPT = 1 - 1 / 200  # so a record is mostly of the last 200
# A target starts with a few good answers to its name, and is doubted only as far as its record shows with confidence.
_GOOD_AT_START, _STANDARD_ERRORS = 5, 2
_NOT_THE_TARGETS = frozenset({Blame.OURS, Blame.POLICY, Blame.CONTEXT})


class Record(NamedTuple):
    attempts: float = 0
    bad: float = 0
    at: float = 0

    def faded(self, now: float) -> "Record":
        kept = 0.5 ** (max(now - self.at, 0) / HALF_LIFE_SECONDS)
        return Record(self.attempts * kept, self.bad * kept, now)

    @property
    def doubt(self) -> float:
        """The lowest plausible rate of bad answers (Wilson's bound). It favours targets with few attempts."""
        count, bad, z = self.attempts + _GOOD_AT_START, self.bad, _STANDARD_ERRORS
        return (bad + z * z / 2 - z * math.sqrt(bad * (count - bad) / count + z * z / 4)) / (count + z * z)

    def __str__(self) -> str:
        if self.attempts < 0.5:
            return "not tried lately"
        return f"{1 - self.bad / self.attempts:.0%} good answers in about {self.attempts:.0f} recent attempts"


class Reliability:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._records: defaultdict[str, dict[tuple[str, str], Record]] = defaultdict(dict)  # by key, stalest first

    def note(self, attempt: Attempt, key: str, kind: str) -> None:
        failure = attempt.failure
        if attempt.verdict is Verdict.CANCELLED or (failure and failure.blame in _NOT_THE_TARGETS):
            return
        records, place = self._records[key], (attempt.call.upstream.name, kind)
        attempts, bad, now = records.pop(place, Record()).faded(self._clock.now())
        is_bad = bool(failure or attempt.flaw)
        records[place] = Record(attempts * _KEPT_BY_EACH_ATTEMPT + 1, bad * _KEPT_BY_EACH_ATTEMPT + is_bad, now)
        if len(records) > RECORDS_PER_KEY:
            del records[next(iter(records))]

    def record(self, upstream: str, key: str, kind: str) -> Record:
        """A target's record with a key, for a kind of request. With no key, it is the sum over all keys."""
        now, place = self._clock.now(), (upstream, kind)
        if key:
            return self._records[key].get(place, Record()).faded(now)
        found = [records[place].faded(now) for records in self._records.values() if place in records]
        return Record(sum(each.attempts for each in found), sum(each.bad for each in found), now)
