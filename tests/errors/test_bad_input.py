"""Bad input gets a clear error in the caller's protocol, and costs no upstream anything."""

import json
import socket
import urllib.error
import urllib.request
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.edge import body as body_limits
from gateway.models import ClientKey
from providers.buffers import Buffers, Lease
from providers.wire.errors import Problem
from tests.routing.helpers import refusal
from tests.support.clients import http_client
from tests.support.gateway import KEY
from tests.support.upstream import wait_until


@pytest.fixture(autouse=True)
def routed(request):
    if "gateway" in request.fixturenames:
        gateway = request.getfixturevalue("gateway")
        gateway.route(request.getfixturevalue("upstream"))
        yield
        assert not gateway.holds()
    else:
        yield


def post_bytes(sdk, content):
    request = sdk.request("smart")
    return http_client().post(request["url"], headers=request["headers"], content=content)


def said(reply):
    return reply.status_code, reply.headers["x-turnout-error"]


def nested(depth):
    return b"[" * depth + b"]" * depth


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"model": "smart",', "not valid JSON"),
        (b"", "not valid JSON"),
        (b'{"model": "caf\xe9"}', "UTF-8"),
        (b"[]", "must be a JSON object"),
        (b'{"x": %b}' % nested(200), "200 levels"),
        (b'{"x": %b}' % nested(100_000), "200 levels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_body_that_cannot_be_read_is_a_400_that_says_why(sdk, upstream, content, cause):
    reply = post_bytes(sdk, content)
    assert said(reply) == (400, "provider_invalid_request")
    assert cause in reply.json()["error"]["message"]
    assert not upstream.requests


@pytest.mark.parametrize(
    "fields", [{"model": 7}, {"stream": "yes"}, {"messages": "Hi"}, {"temperature": "hot"}, {"tools": {"a": 1}}]
)
def test_a_wrong_type_names_its_field(gateway, fields):
    reply = post_bytes(gateway.client(), json.dumps(gateway.client().request("smart")["json"] | fields))
    assert said(reply) == (400, "provider_invalid_request")
    assert f"`{next(iter(fields))}`" in reply.json()["error"]["message"]


def test_a_byte_order_mark_deep_nesting_within_the_limit_and_brackets_in_text_are_fine(gateway, upstream):
    upstream.enforce(None)
    body = gateway.client().request("smart", '[{\\"' * 700_000, deep=json.loads(nested(199)))["json"]
    assert post_bytes(gateway.client(), json.dumps(body).encode("utf-8-sig")).status_code == 200
    assert upstream.requests[0].json == body | {"model": "m"}


def test_too_many_containers_are_refused_before_parsing(sdk):
    reply = post_bytes(sdk, b'{"x": [%b[]]}' % (b"[]," * 1_000_000))
    assert said(reply) == (413, "request_too_large")
    assert "1,000,000" in reply.json()["error"]["message"]


TRICKY_TEXT = st.text('[]{}"\\a', max_size=8)
TREES = st.recursive(
    TRICKY_TEXT, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(TRICKY_TEXT, inner, max_size=4)
)


def containers(value):
    children = value.values() if isinstance(value, dict) else value
    return 0 if isinstance(value, str) else 1 + sum(map(containers, children))


@given(TREES, st.integers(1, 8))
def test_containers_are_counted_exactly_wherever_the_slices_fall(tree, limit):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(body_limits, "MAX_CONTAINERS", limit)
        patch.setattr(body_limits, "_SLICE", 5)
        try:
            raw = json.dumps({"x": tree}).encode()
            list(body_limits.parse_body(raw, Lease(Buffers(2**30), "tests"), []).__await__())
        except Problem:
            assert containers(tree) + 1 > limit
        else:
            assert containers(tree) + 1 <= limit


@pytest.mark.parametrize(("key", "status"), [(KEY, b"413"), ("wrong", b"401")])
def test_an_oversized_body_or_a_wrong_key_is_refused_before_the_body_is_read(gateway, key, status):
    head = f"POST /v1/messages HTTP/1.1\r\nhost: x\r\nx-api-key: {key}\r\nexpect: 100-continue\r\n"
    with socket.create_connection(("127.0.0.1", int(gateway.url.rpartition(":")[2]))) as connection:
        connection.sendall(f"{head}content-length: {2**30}\r\n\r\n".encode())
        assert connection.recv(4096).split()[1] == status


def test_a_client_that_sends_its_whole_body_before_it_reads_still_gets_the_refusal(gateway):
    request = urllib.request.Request(f"{gateway.url}/v1/messages", b" " * 70_000_000, {"x-api-key": KEY})
    with pytest.raises(urllib.error.HTTPError, match="413"):
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)


def test_a_chunked_body_is_refused_while_it_is_read(gateway):
    reply = post_bytes(gateway.client(), (b" " * 2**20 for _ in range(65)))
    assert said(reply) == (413, "request_too_large")
    assert "64 MiB" in reply.json()["error"]["message"]


@pytest.mark.parametrize("name", ["authorization", "x-api-key", "x-goog-api-key", "api-key"])
def test_a_key_is_taken_from_any_of_four_headers_and_goes_no_further(upstream, sdk, name):
    headers = {name: f"Bearer {KEY}" if name == "authorization" else KEY, "x-private": "mine"}
    assert http_client().post(**sdk.request("smart") | {"headers": headers}).status_code == 200
    assert not {KEY, f"Bearer {KEY}", "mine"} & set(upstream.requests[0].headers.values())


def test_no_key_and_a_wrong_key_are_401s(gateway, sdk):
    assert said(http_client().post(**sdk.request("smart") | {"headers": {}})) == (401, "invalid_api_key")
    error = refusal(gateway.client(sdk.protocol, "tk-wrong"))
    assert (error.status, error.category) == (401, "invalid_api_key")
    assert said(http_client().get(f"{gateway.url}/v1/models")) == (401, "invalid_api_key")


def test_a_key_stops_working_when_it_expires_or_is_revoked(gateway):
    tomorrow = datetime.now(UTC) + timedelta(days=1)
    gateway.configure(
        keys=[{"name": "tests", "secret": KEY}, {"name": "brief", "secret": "tk-brief-made-up", "expires_at": tomorrow}]
    )
    brief = gateway.client(key="tk-brief-made-up")
    brief.say("smart")
    gateway.clock.advance(86_400)
    assert "expired" in refusal(brief).message

    key = ClientKey.objects.get(name="tests")
    key.revoked = True
    key.save()
    wait_until(lambda: gateway.client().post("smart").status_code == 401)


def test_an_unknown_model_lists_near_names(sdk):
    for asked, meant in (("smrt", "'smart'"), ("aa/m", "'a/m'")):
        error = refusal(sdk, asked)
        assert (error.status, error.category) == (404, "model_not_found")
        assert meant in error.message


@pytest.mark.parametrize("model", ["", "a/", "a/m\r\nx-evil: 1", "a/m\0", "a/" + "m" * 5000])
def test_a_name_that_no_model_could_have_is_unknown(gateway, model):
    assert said(gateway.client().post(model)) == (404, "model_not_found")
    assert gateway.log()[0].error == "model_not_found"


def test_a_models_name_stays_text_in_a_header(gateway):
    assert gateway.client().post("a/潮").headers["x-turnout-target"] == "a/%E6%BD%AE"


def test_a_key_may_use_only_its_models_and_learns_of_no_others(gateway):
    gateway.configure(keys=[{"name": "tests", "secret": KEY, "models": ["a/small", "custom/*"]}])
    statuses = {model: gateway.client().post(model).status_code for model in ("smart", "a/m", "a/small", "custom/any")}
    assert statuses == {"smart": 403, "a/m": 403, "a/small": 200, "custom/any": 200}
    assert "'smart'" not in refusal(gateway.client(), "smrt").message


def test_other_paths_and_methods_get_json_errors(gateway):
    http, url = http_client(), gateway.url
    assert said(http.post(f"{url}/v1/fine_tuning/jobs")) == (404, "unknown_endpoint")
    assert said(http.get(f"{url}/v1/chat/completions")) == (405, "method_not_allowed")
    assert http.get(f"{url}/v1/responses").status_code == 426
    assert [http.get(f"{url}/{path}").json() for path in ("health", "ready")] == [{"status": "ok"}, {"status": "ready"}]


def test_an_offer_of_another_protocol_is_declined_and_the_request_served(gateway):
    http2 = {"connection": "Upgrade, HTTP2-Settings", "upgrade": "h2c", "http2-settings": "AAMAAABk"}
    assert gateway.client().post("smart", headers=http2).status_code == 200
    websocket = {"connection": "Upgrade", "upgrade": "websocket"}
    assert http_client().get(f"{gateway.url}/v1/responses", headers=websocket).status_code == 426


def test_headers_without_end_are_refused(gateway):
    with socket.create_connection(("127.0.0.1", int(gateway.url.rpartition(":")[2]))) as connection:
        connection.sendall(b"GET /health HTTP/1.1\r\nx-long: ".ljust(128 * 1024 + 1, b"x"))
        assert b"128 KiB" in connection.recv(4096)
