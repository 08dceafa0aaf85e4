"""What this process has seen of late, for the strategies that balance."""

from collections import Counter
from collections.abc import Iterable

from cachetools import LRUCache

_WEIGHT_OF_LATEST = 0.3


class Traffic:
    def __init__(self) -> None:
        self.in_flight: Counter[str] = Counter()  # by upstream
        self.first_token: LRUCache[str, float] = LRUCache(10_000)  # seconds, a moving average
        self.turns: Counter[str] = Counter()  # by round-robin combo

    def began(self, upstream: str) -> None:
        self.in_flight[upstream] += 1

    def ended(self, upstream: str, first_token: float | None) -> None:
        self.in_flight[upstream] -= 1
        if not self.in_flight[upstream]:
            self.in_flight.pop(upstream)
        if first_token is not None:
            average = self.first_token.get(upstream, first_token)
            self.first_token[upstream] = average + (first_token - average) * _WEIGHT_OF_LATEST

    def take_turns(self, combos: Iterable[str]) -> None:
        for name in combos:
            self.turns[name] += 1
