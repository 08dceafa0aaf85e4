"""The repairs that have worked. They apply in this process at once, and reach the others through the database."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import NamedTuple

from providers.clock import Clock
from providers.failures.repair.fields import asks_for_reasoning
from providers.failures.repair.repairs import Repair
from providers.upstream import Upstream
from providers.wire.json import Json
from providers.wire.quirks import Quirks

REMEMBERED_SECONDS = 3600
EVERY_KEY = ""
# Clients choose the model names in direct calls, and the fields.
MAX_FOR_A_TARGET, MAX_FOR_A_KEY = 32, 1000


class Place(NamedTuple):
    """What a learned repair is stored under. A later repair with the same place replaces it."""

    target: str
    key: str
    subject: str


class Learned(NamedTuple):
    repair: Repair
    expires: float  # infinite once the operator has kept it
    connection_updated_at: datetime  # of the connection that it was learned on


class LearnedRepairs:
    def __init__(self, clock: Clock, on_change: Callable[[], None]) -> None:
        self.unsaved: dict[Place, Learned] = {}
        self._clock, self._on_change = clock, on_change
        self._learned: dict[tuple[str, str], dict[str, Learned]] = {}
        self._counts: Counter[str] = Counter()

    def quirks_of(self, upstream: Upstream, key: str, asked: Json) -> Quirks:
        """The upstream's quirks, with the repairs that apply to this key's request. `asked` is the client's body."""
        quirks = upstream.quirks
        for owner in (EVERY_KEY, key) if self._learned else ():
            for repair, expires, _ in self._learned.get((upstream.name, owner), {}).values():
                if expires > self._clock.now() and _is_alike(repair, asked) and repair.respects(upstream):
                    quirks = repair.applied_to(quirks)
        return quirks

    def learn(self, upstream: Upstream, key: str, repairs: Iterable[Repair]) -> None:
        """Remembers the repairs after which a request was answered."""
        repairs = list(repairs)
        # If anything of the request's own was at fault too, the rejections may have been quoting it.
        owner = EVERY_KEY if all(repair.scope == "model" for repair in repairs) else key
        for repair in repairs:
            subject = hashlib.blake2b(repr((repair.subject, repair.beside)).encode(), digest_size=16).hexdigest()
            known = self._learned.get((upstream.name, owner), {})
            has_room = subject in known or (len(known) < MAX_FOR_A_TARGET and self._counts[owner] < MAX_FOR_A_KEY)
            if repair.scope != "request" and has_room:
                place = Place(upstream.name, owner, subject)
                self.unsaved[place] = Learned(
                    repair, self._clock.now() + REMEMBERED_SECONDS, upstream.account.updated_at
                )
                self._add(place, self.unsaved[place])
                self._on_change()

    def adopt(self, stored: Mapping[Place, Learned]) -> None:
        """Takes the database's rows as the truth, but for what is yet to be saved."""
        self._learned, self._counts = {}, Counter()
        for place, learned in (*stored.items(), *self.unsaved.items()):
            self._add(place, learned)

    def _add(self, place: Place, learned: Learned) -> None:
        known = self._learned.setdefault((place.target, place.key), {})
        self._counts[place.key] += place.subject not in known
        known[place.subject] = learned


def _is_alike(repair: Repair, asked: Json) -> bool:
    return all(asked.get("tools") if trait == "tools" else asks_for_reasoning(asked) for trait in repair.beside)
