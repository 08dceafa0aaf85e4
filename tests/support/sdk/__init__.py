"""One conversation class for each official SDK. `tests.support.clients` is the way in."""
