"""Ollama cuts a long prompt to its window, and answers 200."""

import pytest

from tests.live.assets import LlamaServer
from tests.live.ollama import WINDOW, OllamaServer
from tests.support.clients import Client, ClientError, http_client
from tests.support.process import GatewayProcess

KEY = "made-up-key-for-live-tests"
PROTOCOLS = ("chat", "responses", "messages")
SLOW_SECONDS = 500  # each server reads thousands of tokens on one thread


class RoomyServer(LlamaServer):
    def command(self):
        return [*super().command(), "--ctx-size", 4 * WINDOW]


def prompt(words):
    return "the tide is low and the wind is from the west " * (words // 11) + "\nWhere is the wind from?"


@pytest.fixture(scope="module")
def gateway_url(tmp_path_factory):
    new = tmp_path_factory.mktemp
    with OllamaServer(new("ollama")) as ollama, RoomyServer(new("llama")) as roomy:
        common = {"provider": "ollama", "base_url": f"{ollama.url}/v1"}
        connections = [{"name": name, "protocol": name, **common} for name in PROTOCOLS]
        connections += [
            {"name": "alone", **common},
            {"name": "roomy", "provider": "llamacpp", "base_url": f"{roomy.url}/v1"},
        ]
        combos = [{"name": f"via-{name}", "targets": [f"{name}/smol", "roomy/smol"]} for name in PROTOCOLS]
        config = {"connections": connections, "combos": combos, "keys": [{"name": "live", "secret": KEY}]}
        with GatewayProcess(new("gateway"), config) as gateway:
            yield gateway.url


def route_of(result):
    return result.headers["x-turnout-target"], result.headers["x-turnout-attempts"]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_cached_prompt_is_not_taken_for_a_cut_one(gateway_url, protocol):
    """The later turns are all but wholly in the cache. Counted without it, they would have too few tokens."""
    client = Client(protocol, gateway_url, KEY)
    for words, stream in ((1200, False), (1200, True), (1850, False), (1850, True)):
        result = client.say(f"via-{protocol}", prompt(words), max_tokens=4, stream=stream, temperature=0)
        assert route_of(result) == (f"{protocol}/smol", "1")
        assert result.usage.total_input >= words - 11


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_cut_prompt_is_answered_by_the_next_target(gateway_url, protocol):
    request = Client("chat", gateway_url, KEY).request(f"via-{protocol}", prompt(4300), max_tokens=4, temperature=0)
    first, second = (http_client().post(**request, timeout=SLOW_SECONDS) for _ in range(2))
    assert [route_of(first), route_of(second)] == [("roomy/smol", "2"), ("roomy/smol", "1")]
    assert first.json()["usage"]["prompt_tokens"] > 2 * WINDOW


def test_a_stream_ends_in_the_error(gateway_url):
    with pytest.raises(ClientError, match=f"read {WINDOW} tokens.*OLLAMA_CONTEXT_LENGTH"):
        Client("chat", gateway_url, KEY).say("alone/smol", prompt(4300), max_tokens=4, stream=True, temperature=0)
