import pytest

from evidence.probes import sending
from tests.probes.helpers import obedient
from tests.support.upstream import Upstream


@pytest.fixture(autouse=True)
def opted_in(settings):
    settings.RUN_LIVE_PROBES = True


@pytest.fixture(autouse=True)
def known_commit(monkeypatch):
    """So that these tests also pass in a source tree that is no checkout."""
    monkeypatch.setattr("evidence.probes.runner.running_commit", lambda: "0123456789abcdef-dirty")


@pytest.fixture
def upstream():
    """Rejections are what a probe looks for, so here they fail no test."""
    with Upstream() as server:
        server.script(obedient)
        yield server


@pytest.fixture
def untouched(monkeypatch, upstream):
    """Fails the test if a credential is decrypted, a client is built or a request is sent."""
    touched = []
    monkeypatch.setattr("providers.models.connection.decrypt", touched.append)
    monkeypatch.setattr(sending, "BudgetedTransport", lambda: touched.append("client"))
    yield
    assert not touched
    assert not upstream.requests
