"""An attempt's time limits, and the deadline that follows from them as its reply arrives."""

import math

import msgspec

from providers.http.deadline import Deadline
from providers.wire.reader import ReplyReader

AFTER_TERMINAL_SECONDS = 5


class Timeouts(msgspec.Struct, frozen=True):
    """An attempt's time limits, in seconds. `whole` bounds it from start to end."""

    whole: float = math.inf
    first_token: float = math.inf
    idle: float = math.inf
    no_content: float = math.inf  # comments, pings and empty deltas keep a stream from being idle, but not for ever


class ReplyTimer:
    """Keeps a deadline at the earliest of the limits that apply to a reply so far."""

    def __init__(self, deadline: Deadline, timeouts: Timeouts) -> None:
        self._deadline, self._timeouts = deadline, timeouts
        self._start = self._last_event = self._last_content = start = deadline.now()
        self._latest = start + min(timeouts.whole, timeouts.first_token)
        self._events_read = self._progress = 0
        deadline.move(min(self._latest, start + timeouts.idle))

    def note_first_token(self) -> None:
        self._latest = self._start + self._timeouts.whole

    def wait_for_client(self) -> None:
        """Moves the deadline while the client reads, so that a slow client does not time the upstream out."""
        self._deadline.move(self._deadline.now() + self._timeouts.idle)

    def wait_for_upstream(self, reader: ReplyReader) -> None:
        now, decoder, timeouts = self._deadline.now(), reader.decoder, self._timeouts
        if reader.events_read > self._events_read:
            self._events_read, self._last_event = reader.events_read, now
            if (progress := decoder.size + len(decoder.parts) + decoder.complete) != self._progress:
                self._progress, self._last_content = progress, now
        due = min(self._latest, now + timeouts.idle, self._last_content + timeouts.no_content)
        if decoder.complete and decoder.linger < math.inf:
            due = min(due, self._last_event + decoder.linger, self._last_content + AFTER_TERMINAL_SECONDS)
        self._deadline.move(due)
