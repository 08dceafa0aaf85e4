"""What only one protocol, or one connection, can go on from."""

import threading

import pytest

from tests.protocols.helpers import sent
from tests.support.clients import events
from tests.support.gateway import KEY, connection
from tests.support.upstream import Error, Raw, Reply

OTHER_KEY = "tk-another-made-up-key-0123456789"


@pytest.fixture
def responses(gateway, upstream):
    gateway.configure(
        connections=[connection(name, upstream, "responses") for name in "ab"] + [connection("c", upstream)],
        combos=[{"name": "smart", "targets": ["c/chat", "a/first", "b/second"], "retries": 0}],
        keys=[{"name": "tests", "secret": KEY}, {"name": "other", "secret": OTHER_KEY}],
    )
    return gateway.client("responses")


def test_a_previous_response_is_continued_only_where_it_was_issued(gateway, upstream, responses):
    issued = responses.sdk.responses.create(model="b/second", input="Hi").id
    gateway.restart()
    responses = gateway.client("responses")
    assert responses.post("smart", previous_response_id=issued).headers["x-turnout-target"] == "b/second"
    assert sent(upstream)["previous_response_id"] == issued
    upstream.script(Error(503), model="second")
    assert responses.post("smart", previous_response_id=issued).status_code == 503
    assert {request.model for request in upstream.requests} == {"second"}


def test_another_keys_response_is_refused(gateway, upstream, responses):
    issued = events(responses.post("a/first", stream=True))[-2].data["response"]["id"]
    reply = gateway.client("responses", OTHER_KEY).post("a/first", previous_response_id=issued)
    assert (reply.status_code, len(upstream.requests)) == (400, 1)
    assert "did not create" in reply.json()["error"]["message"]


def test_an_unknown_response_goes_only_to_its_protocol(upstream, responses):
    assert responses.post("smart", previous_response_id="resp_old").headers["x-turnout-target"] == "a/first"
    reply = responses.post("c/chat", previous_response_id="resp_old")
    assert (reply.headers["x-turnout-error"], len(upstream.requests)) == ("provider_unsupported_content_block", 1)


def test_a_response_that_a_keepalive_named_can_be_continued(gateway, upstream, responses, settings):
    settings.KEEPALIVE_SECONDS, gate = 0.02, threading.Event()
    said = {"type": "message", "content": [{"type": "output_text", "text": "Low.", "annotations": []}]}
    upstream.script(Raw({"id": "resp_upstream", "status": "completed", "output": [said]}, wait=gate), "Yes.")
    with responses.sdk.responses.stream(model="b/second", input="Hi") as stream:
        own_id = next(stream).response.id
        gate.set()
        assert stream.get_final_response().id == own_id != "resp_upstream"
    assert gateway.client("responses", OTHER_KEY).post("smart", previous_response_id=own_id).status_code == 400
    assert responses.post("smart", previous_response_id=own_id).headers["x-turnout-target"] == "b/second"
    assert sent(upstream)["previous_response_id"] == "resp_upstream"


def user(*parts):
    return [{"role": "user", "content": list(parts)}]


FILE_SOURCE = {"type": "file", "file_id": "file_1"}
STORED = {"fileData": {"fileUri": "https://generativelanguage.googleapis.com/v1beta/files/a"}}
BOUND = {
    "`n` above 1": ("chat", {"n": 2}),
    "candidateCount": ("gemini", {"generationConfig": {"candidateCount": 2}}),
    "a file id at `messages[0]": ("chat", {"messages": user({"type": "file", "file": {"file_id": "file-1"}})}),
    "a file id at `input[0]": ("responses", {"input": user({"type": "input_file", "file_id": "file-1"})}),
    "file id at `messages[0]": ("messages", {"messages": user({"type": "document", "source": FILE_SOURCE})}),
    "a file stored with Google": ("gemini", {"contents": [{"role": "user", "parts": [STORED]}]}),
}


@pytest.mark.parametrize("named", BOUND)
def test_what_cannot_cross_skips_other_protocols_or_is_refused_by_name(gateway, upstream, named):
    client, fields = BOUND[named]
    other = "messages" if client == "chat" else "chat"
    gateway.configure(
        connections=[connection("other", upstream, other), connection("own", upstream, client)],
        combos=[{"name": "smart", "targets": ["other/m", "own/m"]}],
    )
    upstream.script(Reply("Low."))
    assert gateway.client(client).post("smart", **fields).headers["x-turnout-target"] == "own/m"
    assert sent(upstream).items() >= fields.items()
    reply = gateway.client(client).post("other/m", **fields)
    assert (reply.status_code, reply.headers["x-turnout-error"]) == (400, "provider_unsupported_content_block")
    assert named in reply.json()["error"]["message"]
    assert len(upstream.requests) == 1
