"""Counts the failures in a row that have not yet led to a hold."""

from collections import defaultdict
from collections.abc import Hashable

from providers.failures.failure import Blame, Failure
from providers.health.holds import EVERY_KEY, Place

STRIKES = 3
PLACES_PER_KEY = 1000  # clients choose the model names in direct calls


class Strikes:
    """Each place's failures since its last answer, by the key that met them."""

    def __init__(self) -> None:
        self._failures: dict[Place, dict[str, dict[Hashable, tuple[bool, bool]]]] = {}
        self._places: defaultdict[str, dict[Place, None]] = defaultdict(dict)  # by key, oldest first

    def __bool__(self) -> bool:
        return bool(self._failures)

    def add(self, place: Place, key: str, failure: Failure, prompt: Hashable) -> str | None:
        """Counts a failure. If that makes enough for a hold, returns whom it is for: `key`, or EVERY_KEY.

        Empty replies are counted apart from outages, and those to the same `prompt` count once.
        """
        places = self._places[key]
        places[place] = None
        if len(places) > PLACES_PER_KEY:
            self._forget(next(iter(places)), key)
        is_empty, by_key = failure.blame is Blame.EMPTY, self._failures.setdefault(place, {})
        kind, own = (is_empty, failure.is_shared), by_key.setdefault(key, {})
        own[object() if prompt is None else prompt] = kind
        alike = [who for who, failures in by_key.items() for each in failures.values() if each == kind]
        if len(alike) >= STRIKES and (failure.is_shared or len(set(alike)) > 1):
            self.reset(place)
            return EVERY_KEY
        if sum(was_empty == is_empty for was_empty, _ in own.values()) >= STRIKES:
            self._forget(place, key)
            return key
        return None

    def reset(self, place: Place) -> None:
        for key in self._failures.pop(place, ()):
            del self._places[key][place]

    def _forget(self, place: Place, key: str) -> None:
        del self._places[key][place], self._failures[place][key]
        if not self._failures[place]:
            del self._failures[place]
