"""Recognises a server that sends all of its text so far in each delta."""

_ENOUGH_DELTAS, _ENOUGH_CHARACTERS = 3, 12


class Snapshots:
    """Watches a text's first deltas. Each must extend the last, and not as repetitive text such as "la la" would."""

    def __init__(self) -> None:
        self.is_over = False  # the deltas are ordinary ones
        self.held: list[str] = []
        self._last = ""
        self._passed = 0  # characters
        self._is_certain = False

    def feed(self, delta: str) -> str:
        """What is new in a delta, or nothing while that is not known."""
        if not self._last and delta.isspace():  # much text starts so, and it shows nothing
            return delta
        last, self._last = self._last, delta
        if last and not delta.startswith(last):
            return self.end() + delta
        if last and not self._is_certain:
            if delta[len(last) :].lstrip()[:1] in ("", last.lstrip()[:1]) and len(self.held) < _ENOUGH_DELTAS - 1:
                return self.end() + delta
            self.held.append(delta)
            if len(self.held) < _ENOUGH_DELTAS - 1 or len(delta) < _ENOUGH_CHARACTERS:
                return ""
            self._is_certain, self.held = True, []
        new, self._passed = delta[self._passed :], len(delta)
        return new

    def end(self) -> str:
        """Gives back the held deltas as they came."""
        held, self.held, self.is_over = self.held, [], True
        return "".join(held)
