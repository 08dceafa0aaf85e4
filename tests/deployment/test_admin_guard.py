import pytest

from tests.deployment.helpers import from_sqlite, log_in
from tests.support.clients import http_client
from tests.support.process import GatewayProcess

PUBLIC = {"TURNOUT_PUBLIC_URL": "https://LLM.example.com:443/"}
PROXIED = {"host": "llm.example.com", "origin": "https://llm.example.com", "x-forwarded-proto": "https"}


def test_the_admin_answers_to_local_names_and_addresses_only(gateway):
    def status(host, path="/admin/login/"):
        return http_client().get(gateway.url + path, headers={"host": host}).status_code

    assert {status(host) for host in ("localhost:8000", "turnout", "a.localhost", "192.0.2.7:80", "[::1]:80")} == {200}
    assert {status(host) for host in ("other.example", "localhost.example", "127.0.0.1.example")} == {400}
    assert status("other.example", "/ready") == 200


@pytest.mark.parametrize("framed", [bytes, lambda body: iter([body])], ids=["with a length", "chunked"])
def test_the_admin_takes_no_large_body(gateway, framed):
    reply = http_client().post(f"{gateway.url}/admin/login/", content=framed(b"x" * (2 * 2**20 + 1)))
    assert reply.status_code == 413
    assert "2 MiB" in reply.text


def test_the_public_url_is_all_that_a_tls_proxy_needs(home):
    with GatewayProcess(home, env=PUBLIC) as node:
        login = log_in(node.url, headers=PROXIED)
        assert login.status_code == 302
        assert all("Secure" in cookie for cookie in login.headers.get_list("set-cookie"))
        assert log_in(node.url, headers=PROXIED | {"origin": "https://other.example"}).status_code == 403
        assert http_client().get(f"{node.url}/admin/").headers["location"] == "https://llm.example.com/admin/"
        assert http_client().get(f"{node.url}/metrics").status_code in (401, 403)

        log_in(node.url, "wrong", PROXIED | {"x-forwarded-for": "198.51.100.1, 192.0.2.7"})
        assert from_sqlite(home, "SELECT ip_address FROM axes_accessattempt") == [("192.0.2.7",)]
        assert node.manage("check", "--deploy").stdout == "System check identified no issues (0 silenced).\n"
