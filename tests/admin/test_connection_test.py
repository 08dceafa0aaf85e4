import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from gateway.config import apply_config
from providers.models import Connection, Cooldown, Revision
from tests.admin.helpers import hold
from tests.admin.pages import CONNECTIONS, Page
from tests.support.gateway import connection
from tests.support.upstream import PROTOCOLS, Error, Raw, dead_url, wait_until


@pytest.fixture
def press(admin, upstream):
    def press(button, protocol="chat", *, targets=(), typed="", **fields):
        combos = [{"name": "smart", "targets": list(targets)}] if targets else []
        apply_config({"connections": [connection("work", upstream, protocol, **fields)], "combos": combos})
        return Page(admin.post(f"{CONNECTIONS}{Connection.objects.get().pk}/{button}/", {"model": typed})).text

    return press


def generations(upstream):
    return [request.model for request in upstream.requests if request.method == "POST"]


def test_a_test_only_reads_where_the_model_list_needs_the_key(press, upstream):
    upstream.script(Raw({"data": [{"id": "a"}]}), Error(401), endpoint="models")
    assert press("test", provider="openai", targets=["work/a"]).startswith(f"Works GET {upstream.url}/v1/models")
    assert not generations(upstream)


def test_a_list_that_is_open_to_anyone_does_not_prove_a_key(press, upstream):
    assert press("test", provider="nvidia").startswith("Not proven")
    upstream.script(Error(401, "Invalid API key."))
    assert "Failed POST" in press("test", provider="nvidia", targets=["work/a"])
    assert generations(upstream) == ["a"]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_without_a_model_list_one_tiny_generation_decides(press, upstream, protocol):
    upstream.script(Error(404), endpoint="models")
    assert press("test", protocol, targets=["work/a"]).startswith("Works POST")
    assert generations(upstream) == ["a"]


def test_a_failure_gives_the_url_and_the_cause_and_holds_nothing(press, upstream):
    upstream.script(Error(401, "Incorrect API key."), endpoint="models")
    assert press("test") == f"Failed GET {upstream.url}/v1/models HTTP 401 Incorrect API key."
    assert f"Failed GET {dead_url()}/models Cannot reach it" in press("test", base_url=dead_url())
    assert not Cooldown.objects.exists()


def test_openrouter_is_asked_about_the_key_itself(press, upstream):
    upstream.enforce(None)
    press("test", provider="openrouter", targets=["work/a"])
    assert [(request.method, request.path) for request in upstream.requests] == [("GET", "/v1/key")]


def test_a_named_model_is_asked(press, upstream):
    assert "b answered" in press("test", typed=" b ")
    assert [request.model for request in upstream.requests] == ["b"]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_fetched_models_feed_the_autocomplete(press, admin, upstream, protocol):
    upstream.models = ["small", "Large"]
    assert "It lists 2 models" in press("fetch", protocol)
    assert admin.get("/admin/suggestions/?q=lar").json() == {"names": ["work/Large"]}


def test_fetching_keeps_holds_and_tells_every_process(press, upstream):
    press("test")
    hold(Connection.objects.get())
    revision = Revision.objects.get(name=Revision.CONFIG).value
    upstream.script(Raw('[{"id": "bare"}]'), endpoint="models")
    press("fetch")
    assert (Connection.objects.get().listed_models, Cooldown.objects.count()) == (["bare"], 1)
    assert Revision.objects.get(name=Revision.CONFIG).value > revision


@pytest.mark.parametrize("body", ["<html>Welcome</html>", {"data": [1]}, {"data": [{"id": 1}]}, {}, b"\xff"])
def test_an_answer_that_is_no_list_keeps_the_earlier_one(press, upstream, body):
    press("fetch")
    upstream.script(Raw(body), endpoint="models")
    assert "not a list of models" in press("fetch")
    assert Connection.objects.get().listed_models == ["a", "b"]


def test_tests_of_a_silent_upstream_do_not_block_the_admin(admin, live, upstream):
    apply_config({"connections": [connection("work", upstream)]})
    gate, client, url = threading.Event(), live(admin), f"{CONNECTIONS}{Connection.objects.get().pk}/fetch/"
    upstream.script(Raw({"data": [{"id": "a"}]}, wait=gate), endpoint="models")
    with ThreadPoolExecutor(7) as threads:
        tests = [threads.submit(client.post, url) for _ in range(7)]
        try:
            wait_until(lambda: upstream.in_flight == 7)
            assert client.get("/api/combos/").status_code == 200
        finally:
            gate.set()
    assert all("1 model" in each.result().text for each in tests)
