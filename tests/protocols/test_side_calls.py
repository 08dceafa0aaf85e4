"""Token counts, embeddings and model lists."""

import openai
import pytest

from tests.protocols.helpers import ASK, each_protocol, sent, use
from tests.support.clients import PROTOCOLS
from tests.support.gateway import KEY, connection
from tests.support.upstream import TOKEN_COUNT, Error, Raw

VECTOR = [0.25, -0.5, 1.0]


@each_protocol("chat")
def test_tokens_are_counted_by_an_upstream_that_can(gateway, upstream, protocol):
    use(gateway, upstream, protocol)
    counted = gateway.client("messages").sdk.messages.count_tokens(model="a/m", system="Be brief.", messages=[ASK])
    assert counted.input_tokens == TOKEN_COUNT
    assert b"Be brief." in upstream.requests[0].body
    assert gateway.client("gemini").sdk.models.count_tokens(model="a/m", contents="Hi").total_tokens == TOKEN_COUNT
    assert [request.endpoint for request in upstream.requests] == ["count_tokens"] * 2


@pytest.mark.parametrize(("protocol", "calls"), [("chat", 0), ("messages", 1)])
def test_a_count_that_cannot_be_had_is_estimated_and_marked(gateway, upstream, protocol, calls):
    use(gateway, upstream, protocol)
    upstream.script(Error(404), endpoint="count_tokens")
    messages = gateway.client("messages").sdk.messages
    reply = messages.with_raw_response.count_tokens(model="a/m", messages=[ASK | {"content": "word " * 1000}])
    assert (reply.headers["x-turnout-estimated"], len(upstream.requests)) == ("1", calls)
    assert 1000 < reply.parse().input_tokens < 1500
    assert not gateway.holds()


def embed(gateway, model="smart", **options):
    reply = gateway.client().sdk.embeddings.create(model=model, input=["one", "two"], **options)
    return [item.embedding for item in reply.data]


@pytest.mark.parametrize("options", [{}, {"encoding_format": "float"}], ids=["base64", "float"])
def test_embeddings_come_from_openai_and_gemini_alike(gateway, upstream, options):
    gateway.configure(connections=[connection("a", upstream), connection("g", upstream, "gemini")])
    assert embed(gateway, "a/e", **options) == [VECTOR, VECTOR]
    upstream.enforce(None)
    upstream.script(Raw({"embeddings": [{"values": VECTOR}, {"values": VECTOR[::-1]}]}), endpoint=None)
    assert embed(gateway, "g/e", dimensions=3, **options) == [VECTOR, VECTOR[::-1]]
    assert upstream.requests[-1].path == "/v1beta/models/e:batchEmbedContents"
    assert sent(upstream)["requests"][1]["outputDimensionality"] == 3


def test_embeddings_fall_back_only_to_the_same_model(gateway, upstream):
    gateway.route(upstream, ["a/small", "b/large", "c/small"], retries=0)
    upstream.script(Error(500), Raw({"data": [{"embedding": VECTOR}] * 2}), Error(500), endpoint="embeddings")
    assert embed(gateway) == [VECTOR, VECTOR]
    for _ in range(3):
        with pytest.raises(openai.InternalServerError):
            embed(gateway)
    assert {request.model for request in upstream.requests} == {"small"}


@pytest.mark.parametrize("data", [[], [{"embedding": VECTOR}], [{"embedding": VECTOR}, {"embedding": []}]])
def test_a_reply_that_lacks_an_embedding_is_an_error(gateway, upstream, data):
    use(gateway, upstream)
    upstream.script(Raw({"data": data}), endpoint="embeddings")
    with pytest.raises(openai.InternalServerError, match="embedding"):
        embed(gateway, "a/e")


def test_token_ids_are_one_input(gateway, upstream):
    use(gateway, upstream)
    upstream.script(Raw({"data": [{"embedding": VECTOR}]}), endpoint="embeddings")
    assert len(gateway.client().sdk.embeddings.create(model="a/e", input=[1, 2, 3]).data) == 1


def test_a_messages_target_has_no_embeddings(gateway, upstream):
    use(gateway, upstream, "messages")
    with pytest.raises(openai.BadRequestError, match="has no embeddings"):
        embed(gateway, "a/e")


def test_each_sdk_lists_what_its_key_may_use(gateway, upstream):
    gateway.configure(
        connections=[connection("a", upstream)],
        combos=[{"name": name, "targets": ["a/m"]} for name in ("fast", "secret", "smart")],
        keys=[{"name": "tests", "secret": KEY, "models": ["fast", "smart"]}],
    )
    for protocol in PROTOCOLS:
        client = gateway.client(protocol)
        models = client.sdk.models
        if protocol == "gemini":
            assert [model.name for model in models.list()] == ["models/fast", "models/smart"]
            assert models.get(model="smart").name == "models/smart"
        else:
            assert [model.id for model in models.list()] == ["fast", "smart"]
            assert models.retrieve("smart").id == "smart"
