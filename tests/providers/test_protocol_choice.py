"""A connection that states no protocol chooses one for each request."""

import pytest

from tests.support.clients import PROTOCOLS
from tests.support.gateway import UPSTREAM_KEY


@pytest.fixture
def connect(gateway, upstream):
    def to(provider, path="/v1", **fields):
        connection = {"name": "a", "provider": provider, "base_url": upstream.url + path, "api_key": UPSTREAM_KEY}
        gateway.configure(connections=[connection | fields])

    return to


def spoken(upstream):
    return [request.protocol for request in upstream.requests]


@pytest.mark.parametrize(
    ("provider", "fields", "expected"),
    [
        ("openai", {}, ["chat", "responses", "chat", "chat"]),
        ("openrouter", {}, ["chat", "responses", "messages", "chat"]),
        ("openai", {"protocol": "chat"}, ["chat"] * 4),
        ("openai", {"protocol": "responses"}, ["responses"] * 4),
        ("ollama", {}, ["chat"] * 4),
        ("custom", {}, ["chat"] * 4),
    ],
)
def test_a_hosted_provider_speaks_the_clients_protocol_unless_one_is_stated(
    gateway, upstream, connect, provider, fields, expected
):
    connect(provider, **fields)
    for client in ("chat", "responses", "messages", "gemini"):
        assert gateway.client(client).say("a/m").text == "Hello from upstream."
    assert spoken(upstream) == expected


@pytest.mark.parametrize("path", ["", "/openai/v1"])
def test_a_protocol_is_chosen_only_for_the_models_that_it_serves(gateway, upstream, connect, path):
    connect("azure-foundry", path)
    for client in PROTOCOLS:
        for model in ("gpt", "Claude-x"):
            assert gateway.client(client).post(f"a/{model}").status_code == 200
    called = {(request.model, request.path) for request in upstream.requests}
    assert called == {("gpt", "/openai/v1/responses"), ("Claude-x", "/anthropic/v1/messages")}


def test_content_that_the_usual_protocol_cannot_carry_goes_on_another(gateway, upstream, connect):
    connect("openai")
    document = {"type": "document", "source": {"type": "url", "url": "https://example.net/tides.pdf"}}
    assert gateway.client("messages").post("a/m", messages=[{"role": "user", "content": [document]}]).status_code == 200
    assert spoken(upstream) == ["responses"]
