"""Credentials that expire: renewed ahead of time, once among all nodes, and never blamed for the issuer's outage."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx2
import msgspec
import pytest
from django.db import OperationalError
from hypothesis import given
from hypothesis import strategies as st

from gateway.server.secret_key import rotate
from providers.auth import grants, storage
from providers.auth.credentials import AwsKeys, OAuthClient
from providers.auth.flows import forget_unused_tokens
from providers.auth.renewal import finish_renewals
from providers.auth.tokens import NoToken
from providers.models import Connection, StoredToken
from tests.routing.helpers import refusal
from tests.support.clients import http_client
from tests.support.clouds import CLIENT_SECRET, KINDS, REFRESH_TOKEN, ROLE, SECRET_KEY, TOKEN_KINDS
from tests.support.gateway import Gateway, connection
from tests.support.upstream import Error, Raw, Reset, dead_url, wait_until

each_kind = pytest.mark.parametrize("kind", TOKEN_KINDS)


def use(gateway, cloud, kind, **fields):
    gateway.configure(connections=[cloud.connection("a", kind, **fields)])


def status(gateway, model="a/m"):
    return gateway.client().post(model).status_code


def settle(gateway):
    gateway.run(finish_renewals())


@pytest.fixture
def peer(gateway, cloud):
    node = Gateway(gateway.clock).start()
    yield node
    node.stop()


@pytest.fixture
def database_down(monkeypatch):
    """Makes one of the queries of `storage` fail, until the returned event is set."""

    def fail(name):
        back, query = threading.Event(), getattr(storage, name)

        def failing(*arguments):
            if not back.is_set():
                raise OperationalError("the database is away")
            return query(*arguments)

        monkeypatch.setattr(storage, name, failing)
        return back

    return fail


@pytest.mark.parametrize("kind", KINDS)
def test_one_token_serves_every_request_and_outlives_a_restart(gateway, cloud, kind):
    use(gateway, cloud, kind)
    assert gateway.client("messages").say("a/claude-x", stream=True).text == "Hello from upstream."
    assert gateway.client("gemini").say("a/m").text == "Hello from upstream."
    gateway.restart()
    assert status(gateway) == 200
    assert (len(cloud.grants), cloud.refused) == (kind != "access_keys", [])


def test_odd_model_names_and_a_session_token_are_signed(gateway, cloud):
    use(gateway, cloud, "access_keys", credentials=cloud.credentials("access_keys") | {"session_token": cloud.issue()})
    for model in ("us.amazon.nova-pro-v1:0", "arn:aws:bedrock:us-east-1:1:inference-profile/x", "é~+%41"):
        assert status(gateway, f"a/{model}") == 200


@each_kind
def test_a_token_is_renewed_ahead_of_its_end_with_no_request_waiting(gateway, cloud, kind):
    use(gateway, cloud, kind)
    assert status(gateway) == 200
    gateway.clock.advance(3400)
    cloud.grant_wait = threading.Event()
    assert status(gateway) == status(gateway) == 200
    cloud.grant_wait.set()
    settle(gateway)
    gateway.clock.advance(3000)
    assert status(gateway) == 200
    assert (len(cloud.grants), cloud.refused) == (2, [])


@each_kind
def test_a_refused_token_is_replaced_within_the_same_attempt(gateway, cloud, kind):
    use(gateway, cloud, kind)
    assert status(gateway) == 200
    cloud.expire()
    assert gateway.client().say("a/m", stream=True).text == "Hello from upstream."
    assert (len(cloud.grants), len(cloud.refused)) == (2, 1)
    assert [len(row.attempts) for row in gateway.log()] == [1, 1]
    assert not gateway.holds()


def test_a_second_refusal_cools_the_connection_and_shows_no_token(gateway, cloud):
    use(gateway, cloud, "client_secret")
    cloud.script(lambda request: Error(401, f"The token {request.key} is for another audience."))
    error = refusal(gateway.client(), "a/m")
    assert (error.category, len(cloud.requests), len(cloud.grants)) == ("provider_authentication", 2, 2)
    assert "made-up" not in f"{error.message}{gateway.holds()['a'].reason}{gateway.log()[0].attempts}"


def test_a_missing_permission_on_aws_does_not_renew_the_keys(gateway, cloud):
    use(gateway, cloud, "role")
    denied = {"message": "You don't have access to the model with the specified model ID."}
    cloud.script(Raw(denied, 403, headers={"x-amzn-errortype": "AccessDeniedException:http://internal"}))
    assert status(gateway) != 200
    assert (len(cloud.requests), len(cloud.grants)) == (1, 1)


@each_kind
def test_two_nodes_under_load_renew_once(gateway, cloud, peer, kind):
    use(gateway, cloud, kind)
    peer.sync()
    cloud.grant_wait = 0.05
    for renewals, event in enumerate([lambda: None, cloud.expire, lambda: gateway.clock.advance(4000)], 1):
        event()
        with ThreadPoolExecutor(8) as pool:
            assert set(pool.map(status, [gateway, peer] * 4)) == {200}
        assert len(cloud.grants) == renewals


def test_a_node_that_died_in_its_turn_is_waited_out(gateway, cloud):
    use(gateway, cloud, "refresh_token")
    assert status(gateway) == 200
    gateway.clock.advance(4000)
    StoredToken.objects.update(claimed_until=gateway.clock.now() + 0.2)
    assert status(gateway) == 200


def test_a_rotated_token_survives_the_file_a_rename_and_a_new_secret_key(gateway, cloud, settings):
    def new_secret_key():
        settings.SECRET_KEY, settings.SECRET_KEY_FALLBACKS = "another-made-up-key", [settings.SECRET_KEY]
        rotate(forget_unreadable=False)
        settings.SECRET_KEY_FALLBACKS = []

    def other_scope():
        use(gateway, cloud, "refresh_token", credentials=cloud.credentials("refresh_token") | {"scope": "more"})

    def made_anew():
        Connection.objects.all().delete()
        use(gateway, cloud, "refresh_token")

    edits = [lambda: use(gateway, cloud, "refresh_token", max_concurrency=9), other_scope, made_anew, new_secret_key]
    for edit in [made_anew, *edits]:
        edit()
        gateway.restart()
        gateway.clock.advance(4000)
        assert status(gateway) == 200
    assert [form["refresh_token"] for form in cloud.grants].count(REFRESH_TOKEN) == 1
    assert "made-up" not in str(list(StoredToken.objects.values()))


def test_a_new_sign_in_replaces_the_old_one_which_is_forgotten_in_time(gateway, cloud):
    use(gateway, cloud, "refresh_token")
    assert status(gateway) == 200
    cloud.refresh_token = "made-up-second-sign-in"
    signed_in = cloud.credentials("refresh_token") | {"refresh_token": cloud.refresh_token}
    use(gateway, cloud, "refresh_token", credentials=signed_in)
    assert status(gateway) == 200
    gateway.clock.advance(40 * 24 * 3600)
    forget_unused_tokens()
    assert (StoredToken.objects.count(), status(gateway), len(cloud.grants)) == (1, 200, 3)


def test_a_wrong_secret_does_not_get_the_token_of_the_right_one(gateway, cloud):
    wrong = cloud.credentials("client_secret") | {"client_secret": "made-up-guess"}
    right = cloud.connection("a", "client_secret")
    gateway.configure(connections=[right, right | {"name": "b", "credentials": wrong}])
    assert [status(gateway, model) for model in ("a/m", "b/m", "a/m")] == [200, 502, 200]


def test_a_client_that_leaves_during_a_renewal_does_not_lose_the_sign_in(gateway, cloud):
    use(gateway, cloud, "refresh_token")
    cloud.grant_wait = threading.Event()
    with pytest.raises(httpx2.TimeoutException):
        http_client().post(**gateway.client().request("a/m", "Hi"), timeout=0.2)
    wait_until(lambda: cloud.grants and not gateway.requests_being_served())
    cloud.grant_wait.set()
    gateway.restart()
    gateway.clock.advance(4000)
    assert status(gateway) == 200


def test_a_rotated_token_is_stored_before_it_is_used(gateway, cloud, database_down, caplog):
    use(gateway, cloud, "refresh_token")
    back = database_down("release")
    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(status, gateway)
        wait_until(lambda: "waits for the database" in caplog.text)
        assert not cloud.requests
        back.set()
        assert answer.result() == 200
    assert len(cloud.grants) == 1


@each_kind
def test_without_the_database_only_a_refresh_token_is_left_unspent(gateway, cloud, database_down, kind):
    use(gateway, cloud, kind)
    database_down("claim")
    assert (status(gateway), len(cloud.grants)) == ((503, 0) if kind == "refresh_token" else (200, 1))


OUTAGES = [
    *(Error(503), Error(429), Reset(), Raw("<html>Blocked</html>", 403), Raw("<html>Welcome</html>"), Raw({})),
    *(Raw({"error": "temporarily_unavailable"}, 400), Raw({"access_token": "two\r\nlines"})),
    Raw("<ErrorResponse><Error><Code>Throttling</Code></Error></ErrorResponse>", 400),
]


@pytest.mark.parametrize("kind", ["refresh_token", "role"])
def test_an_issuer_that_is_down_is_no_bad_credential(gateway, cloud, kind):
    use(gateway, cloud, kind)
    for cloud.outage in OUTAGES:
        error = refusal(gateway.client(), "a/m")
        assert (error.category, "cannot get a token" in error.message) == ("provider_unavailable", True), cloud.outage
        gateway.clock.advance(600)
    cloud.outage = None
    assert (status(gateway), gateway.holds()) == (200, {})


def test_the_old_token_serves_while_the_issuer_is_down(gateway, cloud):
    use(gateway, cloud, "client_secret")
    assert status(gateway) == 200
    cloud.outage = Error(503)
    gateway.clock.advance(3400)
    for _ in range(4):
        assert status(gateway) == 200
        settle(gateway)
    assert (len(cloud.grants), gateway.holds()) == (2, {})


def test_a_target_with_no_token_is_fallen_over_from(gateway, cloud, upstream):
    unreachable = cloud.credentials("client_secret") | {"token_url": dead_url()}
    gateway.configure(
        connections=[cloud.connection("a", "client_secret", credentials=unreachable), connection("b", upstream)],
        combos=[{"name": "smart", "targets": ["a/m", "b/m"]}],
    )
    assert (status(gateway, "smart"), cloud.requests) == (200, [])


@pytest.mark.parametrize(
    ("kind", "wrong"),
    [
        ("client_secret", {"client_secret": f"{CLIENT_SECRET}x"}),
        ("refresh_token", {"refresh_token": "made-up-spent"}),
        ("service_account", {"client_email": "made-up@acme.example"}),
        ("role", {"role_arn": f"{ROLE}-made-up"}),
        ("access_keys", {"secret_access_key": f"{SECRET_KEY}x"}),
    ],
)
def test_wrong_credentials_cool_the_connection_and_are_not_quoted(gateway, cloud, caplog, kind, wrong):
    use(gateway, cloud, kind, credentials=cloud.credentials(kind) | wrong)
    error = refusal(gateway.client(), "a/m")
    assert (error.category, gateway.holds()["a"].category) == ("provider_authentication",) * 2
    assert "made-up" not in f"{error.message}{gateway.holds()['a'].reason}{gateway.log()[0].attempts}{caplog.text}"


_VALUES = st.none() | st.booleans() | st.floats(allow_nan=False, allow_infinity=False) | st.text() | st.just("nan")
_NAMES = st.sampled_from(["access_token", "refresh_token", "expires_in", "error", "error_description", "code"])
_REPLIES = st.recursive(_VALUES, lambda inner: st.dictionaries(_NAMES, inner) | st.lists(inner), max_leaves=6)


@given(st.sampled_from([200, 302, 400, 401, 500]), _REPLIES.map(msgspec.json.encode) | st.binary())
def test_any_answer_of_an_issuer_is_a_token_or_a_clear_failure(status, body):
    async def answer(*_):
        return status, body

    oauth = OAuthClient(token_url="http://127.0.0.1:1", client_id="c", refresh_token="r")
    role = AwsKeys(access_key_id="k", secret_access_key="s", role_arn=ROLE)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(grants, "_post", answer)
        for grant in (grants.ClientGrant(oauth), grants.RoleGrant(role, "us-east-1")):
            try:
                token = asyncio.run(grant.fetch(None))
            except NoToken as error:
                assert error.failure.message.isascii()
            else:
                assert (status, token.value.isascii(), bool(token.refresh_token)) == (200, True, True)
                assert token.renew_at <= token.expires_at
