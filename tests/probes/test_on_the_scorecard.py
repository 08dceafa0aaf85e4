"""Findings show on the scorecard and on a combo's page, whether or not they were adopted."""

import pytest

from combos.models import Combo
from tests.admin.pages import COMBOS, text
from tests.probes.helpers import connect
from tests.probes.host import Host, probe_capabilities


@pytest.mark.django_db
def test_a_blind_fallback(admin_client, upstream):
    upstream.script(Host(8192), model="first")
    upstream.script(Host(2048, too_long="", drops=("image",)), model="spare")
    connect(upstream)
    combo = Combo.objects.create(name="smart")
    for target in ("box/first", "box/spare"):
        combo.targets.create(target=target)
        probe_capabilities(target)
    _, spare = admin_client.get("/api/scorecard/?combo=smart").json()
    assert (spare["probe_findings"]["image"], spare["probed_window"]) == ("ignored", 2048)
    assert "image: ignored" in text(admin_client, "/admin/scorecard/?combo=smart")
    warnings = text(admin_client, f"{COMBOS}{combo.pk}/change/")
    assert "box/spare cannot see images, as a probe found (ignored)" in warnings
    assert "box/spare reads 2,048 tokens" in warnings
