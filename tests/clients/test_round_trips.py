"""Each agent reads a file with its own tool. Agents hide failures behind exit code 0, so requests are counted too."""

import contextlib
import functools
import itertools
import re
import secrets
import subprocess

import pytest

from tests.clients.agents import AGENTS, NPM_PREFIX
from tests.support.clouds import Cloud
from tests.support.process import GatewayProcess, clean_env
from tests.support.upstream import PROTOCOLS, Call, EndEarly, Reply, Upstream

KEY = "made-up-key-for-coding-agents"
PROVIDERS = {"chat": "openai", "responses": "openai", "messages": "anthropic", "gemini": "gemini"}
REASONING = "The note should say."
ANSWER = "The note has been read."
# The fake makes no free-form calls, so that tool is tried only where the gateway turns it into a function.
PAIRS = [
    (name, protocol) for name in AGENTS for protocol in PROTOCOLS if (name, protocol) != ("codex-freeform", "responses")
]
CROSSINGS = [("claude-code", "chat"), ("codex", "messages"), ("opencode", "gemini"), ("gemini-cli", "responses")]
KEEP_ALIVES_START = 15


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


class Task:
    """One agent, a project with a note in it, and an upstream behind the gateway."""

    def __init__(self, agent, stack, folder):
        self.agent, (self.upstream, self.gateway) = agent, stack
        self.home, self.note, self.word = folder / "home", folder / "project" / "note.txt", secrets.token_hex(8)
        self.on_call = lambda: None
        write(self.note, self.word)
        self.upstream.requests.clear()
        self.upstream.violations.clear()

    def run(self, *answers):
        """The model calls the agent's tool once. When the note's text comes back it gives these answers in turn."""
        self._answers = itertools.chain(answers, itertools.repeat(answers[-1]))
        self._called = False
        self.upstream.script(self._model)
        finished = run(self.agent.launch(self.gateway.url, KEY, self.agent.model), self.home, self.note.parent)
        assert self.upstream.violations == []
        return finished

    def _model(self, request):
        body = request.body.decode()
        if self.word in body:
            return next(self._answers)
        tool = re.search(rf'"name": ?"((?:\w+[_.])?{self.agent.tool})"', body)  # a namespace becomes a prefix
        if tool is None or self._called:
            return "No tool result came."
        self._called = True
        self.on_call()
        return Reply(reasoning=REASONING, calls=[Call(tool[1], self.agent.arguments(str(self.note)))])


def assert_answered(finished):
    assert (finished.returncode, ANSWER in finished.stdout) == (0, True), finished.stdout + finished.stderr[-2000:]


@pytest.mark.parametrize(("name", "protocol"), PAIRS)
def test_an_agent_finishes_a_tool_round_trip(stacks, tmp_path, name, protocol):
    task = Task(AGENTS[name], stacks(protocol), tmp_path)
    assert_answered(task.run(ANSWER))
    requests = task.upstream.requests
    assert [request.stream for request in requests] == [True] * task.agent.requests
    if protocol != "chat":
        [second_turn] = [request.body.decode() for request in requests if task.word.encode() in request.body]
        signature_returned = task.upstream.signature(REASONING) in second_turn
        assert signature_returned


@pytest.mark.parametrize(("name", "protocol"), CROSSINGS)
def test_an_agent_waits_through_keep_alives(stacks, tmp_path, name, protocol):
    task = Task(AGENTS[name], stacks(protocol), tmp_path)
    assert_answered(task.run(Reply(ANSWER, first_token=KEEP_ALIVES_START + 2)))
    assert len(task.upstream.requests) == task.agent.requests


@pytest.mark.parametrize(("name", "protocol"), CROSSINGS)
def test_an_agent_notices_an_unfinished_answer_and_asks_again(stacks, tmp_path, name, protocol):
    task = Task(AGENTS[name], stacks(protocol), tmp_path)
    assert_answered(task.run(Reply("Half of a thought", fault=EndEarly(after=2)), ANSWER))
    assert len(task.upstream.requests) == task.agent.requests + 1


@pytest.mark.parametrize(
    ("kind", "model", "protocol"),
    [
        ("role", "us.anthropic.claude-sonnet-4-5-20250929-v1:0", "bedrock-messages"),
        ("role", "us.amazon.nova-pro-v1:0", "converse"),
        ("service_account", "claude-sonnet-4-5@20250929", "messages"),
        ("service_account", "gemini-3-pro", "gemini"),
    ],
)
def test_claude_code_finishes_on_a_cloud_whose_token_expires_between_turns(tmp_path, kind, model, protocol):
    agent = AGENTS["claude-code"]
    with Cloud() as cloud:
        config = {
            "connections": [cloud.connection("up", kind)],
            "combos": [{"name": agent.model, "targets": [f"up/{model}"]}],
            "keys": [{"name": "agents", "secret": KEY}],
        }
        with GatewayProcess(tmp_path / "gateway", config, env={"AWS_ENDPOINT_URL_STS": cloud.url}) as gateway:
            task = Task(agent, (cloud, gateway), tmp_path)
            task.on_call = cloud.expire
            assert_answered(task.run(ANSWER))
    assert (len(cloud.grants), len(cloud.refused)) == (2, 1)
    assert [request.protocol for request in cloud.requests] == [protocol] * (agent.requests + 1)
    assert "claude" not in model or cloud.signature(REASONING) in cloud.requests[-1].body.decode()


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
