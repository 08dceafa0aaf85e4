"""Learned repairs are listed, with or without a profile of the model, and can be kept or cleared."""

import html
import re

import pytest

from providers.models import LearnedRepair
from tests.protocols.helpers import use
from tests.support.upstream import Error

LIST = "/admin/providers/learnedrepair/"


def attempts(gateway):
    count = gateway.client().post("a/<m>", seed=1).headers["x-turnout-attempts"]
    gateway.sync()
    return int(count)


def learn(gateway, upstream, **fields):
    use(gateway, upstream, **fields)
    upstream.script(lambda request: Error(400, "`seed` is not supported.") if "seed" in request.json else "Low.")
    assert attempts(gateway) == 2
    return LearnedRepair.objects.get().pk


@pytest.mark.parametrize("models", [{}, {"<m>": {"context_window": 9000}}], ids=["no profile", "profile"])
def test_a_repair_is_kept_and_cleared_on_its_models_page(gateway, upstream, admin, models):
    pk = learn(gateway, upstream, models=models)
    url = html.unescape(re.search(r'href="([^"]+)">a/&lt;m&gt;', admin.get(LIST).text)[1])
    assert all(words in admin.get(url).text for words in ("drop seed", "The key tests", f"{LIST}{pk}/keep/"))

    assert admin.post(f"{LIST}{pk}/keep/", {"on_model_page": ""}).url == url
    assert "Expires never" in admin.get(url).text
    gateway.sync()
    gateway.clock.advance(10**6)
    assert attempts(gateway) == 1

    assert admin.post(f"{LIST}{pk}/clear/").url == LIST
    assert "drop seed" not in admin.get(url).text
    gateway.sync()
    assert attempts(gateway) == 2


def test_a_viewer_can_neither_keep_nor_clear(gateway, upstream, staff):
    pk, viewer = learn(gateway, upstream), staff("view_learnedrepair")
    page = viewer.get(LIST).text
    assert ("drop seed" in page, "formaction" in page) == (True, False)
    assert [viewer.post(f"{LIST}{pk}/{action}/").status_code for action in ("keep", "clear")] == [403, 403]
