import pytest

from gateway.pipeline.accounting import Accounting
from tests.support.gateway import connection
from tests.support.upstream import Error


@pytest.fixture
def outcomes(monkeypatch):
    found, settle = [], Accounting.settle
    monkeypatch.setattr(Accounting, "settle", lambda self: found.append(self._outcome) or settle(self))
    return found


def test_each_skipped_target_has_its_reason(gateway, upstream, outcomes):
    gateway.configure(
        connections=[
            connection("off", upstream, enabled=False),
            connection("small", upstream, models={"m": {"context_window": 2}}),
            *(connection(name, upstream) for name in "abcde"),
        ],
        combos=[{"name": "smart", "targets": ["off/m", "small/m", "a/busy", "b/picky", "c/picky", "d/m", "e/m"]}],
    )
    upstream.script(Error(429, headers={"retry-after": "60"}), model="busy")
    upstream.script(Error(400), model="picky")
    gateway.client().post("a/busy")
    gateway.client().say("smart")
    gateway.logged()

    outcome = outcomes[-1]
    assert [attempt.call.upstream.name for attempt in outcome.attempts] == ["b/picky", "d/m"]
    assert outcome.winner is outcome.attempts[1]
    assert outcome.skipped == {
        "off/m": "the connection is disabled",
        "small/m": "its context window is too small",
        "a/busy": "it is held after provider_rate_limit",
        "c/picky": "it would fail as b/picky did",
    }
