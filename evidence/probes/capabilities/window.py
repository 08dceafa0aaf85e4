"""Finds a context window in few requests. It does no I/O: the caller sends what `next_size` asks for.

Prompts grow eightfold until one overflows. The server usually gives the window away then, in its error or in the count
of what it kept. That hint is tried from just above and just below. Without one, or if it is wrong, the search bisects.
"""

import math
import re
from dataclasses import dataclass

from evidence.probes.capabilities.scenarios import new_code
from providers.wire.json import Json

FIRST_SIZE = 300
LARGEST_SIZE = 1_300_000
MAX_REQUESTS = 12
MAX_TOKENS = 64  # small, since some servers count it against the window
_SECOND_SIZE, _GROWTH = 5000, 8
_CLOSE_ENOUGH = 1.07
# Each is one token in common vocabularies and never less, and four bytes for servers that only estimate.
_FILLER = ("the", "cat", "and", "dog", "saw", "one", "big", "red", "car", "for", "day")
_INSTRUCTION = "Reply with every code."
_INSTRUCTION_TOKENS = 80


def long_question(words: int) -> tuple[Json, list[str]]:
    """The fields of a request, and its codes. A cut at the start, the middle or the end of it loses one.

    The first code also keeps it out of any prompt cache.
    """
    codes = first, middle, last = [new_code() for _ in range(3)]
    filler = " ".join(_FILLER[index % len(_FILLER)] for index in range(words // 2))
    text = (
        f"{first} is the first code. {_INSTRUCTION}\n{filler}\n{middle} is the middle code.\n{filler}\n"
        f"{last} is the last code. {_INSTRUCTION}"
    )
    return {"messages": [{"role": "user", "content": text}]}, codes


@dataclass
class WindowSearch:
    """Sizes are in the server's tokens if it counts them, and otherwise in words."""

    overhead: int  # the tokens of a request with next to no text
    read: int = 0  # the largest prompt that was read whole
    overflowed: float = math.inf  # the smallest that was not
    hint: int | None = None
    cuts_silently: bool = False
    _read_words: int = 0
    _tokens_a_word: float = 1.0

    @property
    def window(self) -> int | None:
        """The window, once it is pinned down from both sides."""
        if self.hint and self._is_hint_bounded and self.read >= self._below_hint * 0.98:
            return self.hint
        return self.read if self.read and self.overflowed <= self.read * _CLOSE_ENOUGH else None

    @property
    def stated_window(self) -> int | None:
        """The server's own figure, if a slightly larger prompt did overflow."""
        return self.hint if self._is_hint_bounded else None

    def next_size(self) -> int | None:
        """The size to try next, or None if there is nothing more to learn."""
        if self.window or self.read >= LARGEST_SIZE * 0.98 or (self.overflowed < math.inf and not self.read):
            return None
        if not self.read:
            return FIRST_SIZE
        if self.hint:
            return self._below_hint if self._is_hint_bounded else round(self.hint * 1.04)
        if self.overflowed < math.inf:
            return round(math.sqrt(self.read * self.overflowed))
        return _SECOND_SIZE if self.read < _SECOND_SIZE / 2 else min(self.read * _GROWTH, LARGEST_SIZE)

    def words_for(self, size: int) -> int:
        return self._read_words + round((size - self.read) / self._tokens_a_word)

    def was_read(self, size: int, count: int | None) -> None:
        words = self.words_for(size)
        if count:  # an underestimate, so that a prompt which is read whole never seems cut
            self._tokens_a_word = max(self._tokens_a_word, (count - self.overhead - _INSTRUCTION_TOKENS) / words)
        self.read, self._read_words = count or size, words
        self._take_hint(self.hint)

    def was_cut(self, size: int, count: int | None) -> None:
        self.cuts_silently, self.overflowed = True, size
        self._take_hint(self.hint, count)

    def was_refused(self, size: int, message: str) -> None:
        self.overflowed = size
        numbers = (
            int(digits.replace(",", "")) for digits in re.findall(r"\b(?:\d{1,3}(?:,\d{3}){1,2}|\d{3,8})\b", message)
        )
        self._take_hint(self.hint, *sorted(numbers))

    def _take_hint(self, *figures: int | None) -> None:
        """Takes as the likely window the first figure that the prompts so far do not rule out."""
        self.hint = next((figure for figure in figures if figure and self.read <= figure < self.overflowed), None)

    @property
    def _is_hint_bounded(self) -> bool:
        return self.hint is not None and self.overflowed <= self.hint * 1.05

    @property
    def _below_hint(self) -> int:
        assert self.hint
        return round(self.hint * 0.97) - MAX_TOKENS
