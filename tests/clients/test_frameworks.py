"""Each framework holds a tool conversation of three turns. After the first, the target that answered it goes down."""

import subprocess

import pytest

from tests.clients.agents import NPM_PREFIX
from tests.clients.frameworks import FRAMEWORKS
from tests.support.process import GatewayProcess, clean_env
from tests.support.upstream import PROTOCOLS, Call, Error, Reply, Upstream

KEY = "made-up-key-for-frameworks"
PORTS = ("Dover", "Calais", "Ostend")
# Every protocol comes first once, and takes over once.
FALLBACKS = dict(zip(PROTOCOLS, (*PROTOCOLS[1:], PROTOCOLS[0]), strict=True))
RUNS = [(name, mode) for name, framework in FRAMEWORKS.items() for mode in framework.modes]


def turn(port):
    return [Reply(reasoning=f"Look up {port}.", calls=[Call("tide", {"port": port})]), f"Low water in {port}."]


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize(("name", "mode"), RUNS)
def test_a_tool_conversation_survives_a_fallback(tmp_path, name, mode, protocol):
    with Upstream() as first, Upstream() as second:
        first.script(*turn(PORTS[0]), Error(503))
        second.script(*turn(PORTS[1]), *turn(PORTS[2]))
        connections = [
            {"name": which, "provider": "custom", "protocol": spoken, "base_url": upstream.base_url(spoken)}
            for which, upstream, spoken in (("first", first, protocol), ("second", second, FALLBACKS[protocol]))
        ]
        config = {
            "connections": connections,
            "combos": [{"name": "smart", "targets": ["first/a", "second/b"]}],
            "keys": [{"name": "frameworks", "secret": KEY}],
        }
        with GatewayProcess(tmp_path, config) as gateway:
            finished = subprocess.run(
                [*FRAMEWORKS[name].command(mode), *(f"And at {port}?" for port in PORTS)],
                env=clean_env(tmp_path, OPENAI_BASE_URL=f"{gateway.url}/v1", OPENAI_API_KEY=KEY),
                cwd=NPM_PREFIX,
                capture_output=True,
                text=True,
                timeout=180,
                check=False,
            )
    assert finished.stdout.splitlines() == [f"Low water in {port}." for port in PORTS], finished.stderr[-3000:]
    assert (finished.returncode, first.violations, second.violations, len(second.requests)) == (0, [], [], 4)
    # pydantic-ai sends reasoning back only to models that it knows by name.
    if protocol in ("messages", "gemini") and (name, mode) != ("pydantic-ai", "default"):
        assert first.signature("Look up Dover.") in first.requests[1].body.decode()

    # A Responses target is sent all of it too, as the fake does not say that it stores anything.
    last = second.requests[-1].body.decode()
    said = [text for port in PORTS for text in (f"And at {port}?", f"ebbing-at-{port}", f"Low water in {port}.")]
    places = [last.find(text) for text in said[:-1]]
    assert min(places) > 0, last
    assert (places, [last.count(text) for text in said[:-1]]) == (sorted(places), [1] * len(places))
    assert "_turnout" not in last
