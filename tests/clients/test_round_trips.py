"""Each agent reads a file with its own tool. Agents hide failures behind exit code 0, so requests are counted too."""

import contextlib
import functools
import re
import secrets
import socket
import subprocess

import pytest

from tests.clients.agents import AGENTS, NPM_PREFIX
from tests.support.process import GatewayProcess, clean_env
from tests.support.upstream import PROTOCOLS, Call, Reply, Upstream

KEY = "made-up-key-for-coding-agents"
PROVIDERS = {"chat": "openai", "responses": "openai", "messages": "anthropic", "gemini": "gemini"}
REASONING = "The note should say."
ANSWER = "The note has been read."
# The fake makes no free-form calls, so that tool is tried only where the gateway turns it into a function.
PAIRS = [
    (name, protocol) for name in AGENTS for protocol in PROTOCOLS if (name, protocol) != ("codex-freeform", "responses")
]


@pytest.fixture(scope="module", autouse=True)
def only_loopback():
    interfaces = [name for _, name in socket.if_nameindex()]
    assert interfaces == ["lo"], "run this through `make clients`, which cuts the agents off from the network"


@pytest.fixture(scope="module")
def stacks(tmp_path_factory):
    """For each protocol, started on first use: an upstream, and a gateway whose every combo leads there."""
    with contextlib.ExitStack() as running:

        @functools.cache
        def stack(protocol):
            upstream = running.enter_context(Upstream())
            connection = {"name": "up", "provider": PROVIDERS[protocol], "protocol": protocol, "api_key": "made-up"}
            config = {
                "connections": [connection | {"base_url": upstream.base_url(protocol)}],
                "combos": [{"name": name, "targets": ["up/a"]} for name in {agent.model for agent in AGENTS.values()}],
                "keys": [{"name": "agents", "secret": KEY}],
            }
            return upstream, running.enter_context(GatewayProcess(tmp_path_factory.mktemp("gateway"), config))

        yield stack


@pytest.mark.parametrize(("name", "protocol"), PAIRS)
def test_an_agent_finishes_a_tool_round_trip(stacks, tmp_path, name, protocol):
    agent, (upstream, gateway) = AGENTS[name], stacks(protocol)
    note, word = tmp_path / "project" / "note.txt", secrets.token_hex(8)
    write(note, word)
    upstream.requests.clear()
    upstream.violations.clear()
    upstream.script(reader(agent, note, word))

    finished = run(agent.launch(gateway.url, KEY, agent.model), tmp_path / "home", note.parent)

    assert upstream.violations == []
    assert (finished.returncode, ANSWER in finished.stdout) == (0, True), finished.stdout + finished.stderr[-2000:]
    assert [request.stream for request in upstream.requests] == [True] * agent.requests
    if protocol != "chat":
        [second_turn] = [request.body.decode() for request in upstream.requests if word.encode() in request.body]
        signature_returned = upstream.signature(REASONING) in second_turn
        assert signature_returned


def reader(agent, note, word):
    """A model that calls the agent's tool once, and gives the answer only when the file's text has come back."""
    called = []

    def answer(request):
        body = request.body.decode()
        if word in body:
            return ANSWER
        # A tool that came out of a namespace may have a prefix.
        tool = re.search(rf'"name": ?"((?:\w+[_.])?{agent.tool})"', body)
        if tool is None or called:
            return "No tool result came."
        called.append(tool[1])
        return Reply(reasoning=REASONING, calls=[Call(tool[1], agent.arguments(str(note)))])

    return answer


def run(launch, home, project):
    home.mkdir()
    for path, text in launch.files.items():
        write(home / path, text)
    program, *arguments = launch.command
    return subprocess.run(
        [NPM_PREFIX / "node_modules" / ".bin" / program, *arguments, "Read note.txt."],
        env=clean_env(home, **launch.env),
        cwd=project,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=180,
        check=False,
    )


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
