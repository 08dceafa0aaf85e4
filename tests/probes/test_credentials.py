"""Probes of connections whose credentials are signed or expire."""

import pytest

from gateway.config import apply_config
from tests.probes.host import probe_capabilities


@pytest.mark.parametrize("kind", ["refresh_token", "service_account", "role"])
def test_getting_a_token_spends_none_of_a_probes_requests(cloud, kind):
    apply_config({"connections": [cloud.connection("a", kind)]})
    cloud.script("Hello.")
    run = probe_capabilities("a/m")
    assert len(cloud.requests) == sum(row.requests for row in run.results.all()) > 1
    assert (len(cloud.grants), cloud.refused) == (1, [])
