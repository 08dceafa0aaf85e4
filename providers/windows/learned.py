"""Windows learned from truncated prompts. They apply in this process at once, and reach others through the database.

One key's request may be an odd one, so its window is for that key alone. Others get a window that two keys bear out.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import NamedTuple

from providers.clock import Clock
from providers.upstream import Upstream

REMEMBERED_SECONDS = 3600
MAX_FOR_A_KEY = 1000  # clients choose the model names in direct calls
Place = tuple[str, str]  # a target, and the name of the client key whose prompt it cut


class Window(NamedTuple):
    tokens: int
    expires: float
    connection_updated_at: datetime  # of the connection that it was learned on


class LearnedWindows:
    def __init__(self, clock: Clock, on_change: Callable[[], None]) -> None:
        self.unsaved: dict[Place, Window] = {}
        self.by_target: dict[str, dict[str, Window]] = {}
        self._clock, self._on_change = clock, on_change
        self._counts: Counter[str] = Counter()

    def window_of(self, upstream: Upstream, key: str) -> int | None:
        now, windows = self._clock.now(), self.by_target.get(upstream.name, {})
        current = {whose: window.tokens for whose, window in windows.items() if window.expires > now}
        borne_out = sorted(current.values())[1:2]
        return min([*borne_out, current[key]] if key in current else borne_out, default=None)

    def learn(self, upstream: Upstream, key: str, tokens: int) -> None:
        if key in self.by_target.get(upstream.name, ()) or self._counts[key] < MAX_FOR_A_KEY:
            expires = self._clock.now() + REMEMBERED_SECONDS
            self._change((upstream.name, key), Window(tokens, expires, upstream.account.updated_at))

    def note_read(self, upstream: Upstream, tokens: int) -> None:
        """Ends the windows that are smaller than a prompt which the target has just read."""
        now = self._clock.now()
        for key, window in list(self.by_target.get(upstream.name, {}).items()):
            if window.tokens < tokens and window.expires > now:
                self._change((upstream.name, key), window._replace(expires=0))

    def adopt(self, stored: Mapping[Place, Window]) -> None:
        """Takes the database's rows as the truth, but for what is yet to be saved."""
        self.by_target, self._counts = {}, Counter()
        for place, window in (*stored.items(), *self.unsaved.items()):
            self._add(place, window)

    def _change(self, place: Place, window: Window) -> None:
        self.unsaved[place] = window
        self._add(place, window)
        self._on_change()

    def _add(self, place: Place, window: Window) -> None:
        target, key = place
        windows = self.by_target.setdefault(target, {})
        self._counts[key] += key not in windows
        windows[key] = window
