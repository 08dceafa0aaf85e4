import contextlib

import pytest

from tests.live.assets import TEMPLATES, LlamaServer
from tests.support.clients import PROTOCOLS, Client
from tests.support.process import GatewayProcess
from tests.support.upstream import dead_url

KEY = "made-up-key-for-live-tests"


@pytest.fixture(scope="session")
def servers(tmp_path_factory):
    """Each server's base URL, by the name of its template; `smol` has the model's own."""
    folder = tmp_path_factory.mktemp("llama")
    with contextlib.ExitStack() as running:
        started = [running.enter_context(LlamaServer(folder, template)) for template in (None, *TEMPLATES)]
        yield {server.template or "smol": f"{server.url}/v1" for server in started}


@pytest.fixture(scope="session")
def node(servers, tmp_path_factory):
    connections = [{"name": "dead", "provider": "llamacpp", "base_url": dead_url()}]
    for name, url in servers.items():
        connections += [
            {"name": name, "provider": "llamacpp", "base_url": url},
            {"name": f"custom-{name}", "provider": "custom", "base_url": url},
        ]
    connections.append(
        {"name": "messages", "provider": "llamacpp", "protocol": "messages", "base_url": servers["smol"]}
    )
    config = {
        "connections": connections,
        "combos": [
            {"name": "dead-first", "targets": ["dead/smol", "smol/smol"]},
            {"name": "reasking", "targets": ["smol/smol"], "reask_template": "Wrong. The capital of Italy is Rome."},
        ],
        "keys": [{"name": "live", "secret": KEY}],
    }
    with GatewayProcess(tmp_path_factory.mktemp("gateway"), config) as gateway:
        yield gateway


@pytest.fixture(params=PROTOCOLS)
def any_client(request, node):
    return Client(request.param, node.url, KEY)


@pytest.fixture
def chat_client(node):
    return Client("chat", node.url, KEY)


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request):
    return request.param
