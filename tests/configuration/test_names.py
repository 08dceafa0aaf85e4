from urllib.parse import unquote

import pytest

from tests.support.gateway import connection


@pytest.mark.parametrize("protocol", ["chat", "gemini"], ids=["in the body", "in the URL"])
def test_names_in_any_script_can_be_called(gateway, upstream, protocol):
    gateway.configure(connections=[connection("büro", upstream)], combos=[{"name": "智能", "targets": ["büro/m"]}])
    reply = gateway.client(protocol).post("智能")
    assert (reply.status_code, unquote(reply.headers["x-turnout-target"])) == (200, "büro/m")
