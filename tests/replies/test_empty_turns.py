"""An empty reply is a valid turn only from a native endpoint, with the upstream's own normal terminal."""

import threading

import pytest
from httpx import URL

from providers.empty_turns import is_native
from providers.http.transport import ProviderTransport
from tests.routing.helpers import both_ways, called, refusal, together, whys
from tests.support.clients import TIDE, Call
from tests.support.gateway import connection
from tests.support.upstream import Error, Fail, Raw, Reply

AZURE = "https://harbour.services.ai.azure.com"
NATIVE = {
    "openai": {"provider": "openai"},
    "openai responses": {"provider": "openai", "protocol": "responses"},
    "openrouter": {"provider": "openrouter", "protocol": "chat"},
    "anthropic": {"provider": "anthropic"},
    "anthropic bearer": {"provider": "anthropic", "auth": "bearer"},
    "codex": {"provider": "codex", "headers": {"chatgpt-account-id": "made-up-account"}},
    "azure openai": {
        "provider": "azure-openai",
        "protocol": "responses",
        "base_url": "https://harbour.openai.azure.com",
    },
    "foundry responses": {"provider": "azure-foundry", "base_url": AZURE},
    "foundry messages": {"provider": "azure-foundry", "protocol": "messages", "base_url": AZURE},
    "custom at an official URL": {"provider": "custom", "base_url": "https://api.openai.com/v1"},
}
LOOKALIKES = [
    {"provider": "openrouter", "protocol": "responses"},
    {"provider": "openai", "base_url": "http://api.openai.com/v1"},
    {"provider": "openai", "base_url": "https://api.openai.com:8443/v1"},
    {"provider": "openai", "base_url": "https://api.openai.com.example.net/v1"},
    {"provider": "openai", "base_url": "https://api.openai.com/proxy/v1"},
    {"provider": "anthropic", "base_url": "https://example.net/api.anthropic.com/v1"},
    {"provider": "azure-openai", "protocol": "chat", "base_url": "https://harbour.openai.azure.com"},
    {"provider": "azure-foundry", "base_url": "https://x.openai.azure.com.example.net"},
    {"provider": "azure-foundry", "base_url": "https://xopenai.azure.com"},
    {"provider": "azure-foundry", "protocol": "messages", "base_url": "https://harbour.openai.azure.com"},
    {"provider": "gemini"},
    {"provider": "deepseek"},
]


@pytest.fixture
def first(gateway, upstream):
    """Sets up a combo whose first target keeps its real URL. Only the socket that a request goes to is changed."""

    class Diverted(ProviderTransport):
        async def handle_async_request(self, request):
            request.url = request.url.copy_with(scheme="http", host="127.0.0.1", port=upstream.port)
            return await super().handle_async_request(request)

    async def divert():
        await gateway.node.router.transport.aclose()
        gateway.node.router.transport = Diverted()

    def set_up(fields, **settings):
        gateway.configure(
            connections=[{"name": "a", "api_key": "made-up-credential", **fields}, connection("b", upstream)],
            combos=[{"name": "smart", "targets": ["a/first", "b/second"], "retries": 0, **settings}],
        )

    gateway.run(divert())
    upstream.script("Something.", model="second")
    upstream.script(Reply(), model="first")
    return set_up


@pytest.mark.parametrize("fields", NATIVE.values(), ids=NATIVE)
def test_a_normal_silent_turn_from_a_native_endpoint_is_an_answer(gateway, upstream, sdk, first, fields):
    first(fields, retry_empty=True)
    for upstream_streams in (False, True):
        upstream.script(Reply(stream=upstream_streams), model="first")
        for stream in (False, True):
            result = sdk.say("smart", f"Say nothing. {upstream_streams} {stream}", stream=stream)
            assert (result.text, result.finish) == ("", "stop")
    assert called(upstream) == ["first"] * 4
    assert [row.verdict for row in gateway.log()] == ["valid_empty"] * 4
    assert not gateway.holds()


@pytest.mark.parametrize("fields", LOOKALIKES, ids=lambda fields: " ".join(fields.values()))
def test_the_same_turn_from_anywhere_else_is_guarded(gateway, upstream, first, fields):
    first(fields)
    for stream in (False, True):
        claims = {"x-turnout-verdict": "valid_empty", "x-forwarded-host": "api.openai.com"}
        assert gateway.client().say("smart", stream=stream, headers=claims).text == "Something."
    assert called(upstream) == ["first", "second"] * 2
    assert [each["verdict"] for each in gateway.log()[0].attempts] == ["guarded_empty", "answered"]


def test_credentials_in_the_url_rule_it_out():
    assert is_native("chat", URL("https://API.openai.com:443/v1/chat/completions"))
    assert not is_native("chat", URL("https://me:secret@api.openai.com/v1/chat/completions"))


def message_event(name, rest=""):
    return f'event: {name}\ndata: {{"type":"{name}"{rest}}}\n\n'


START = message_event("message_start", ',"message":{"id":"m","model":"first","content":[],"usage":{}}')
END_TURN = message_event("message_delta", ',"delta":{"stop_reason":"end_turn"}')
OPENED = message_event("content_block_start", ',"index":0,"content_block":{"type":"text","text":""}')
STOPPED = message_event("content_block_stop", ',"index":0')
SILENT = {"index": 0, "message": {"role": "assistant", "content": ""}}
STOP = 'data: {"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}\n\n'
NOT_NORMAL = {
    "done alone": (
        "openai",
        Raw(['data: {"choices":[{"index":0,"delta":{"role":"assistant"}}]}\n\n', "data: [DONE]\n\n"]),
    ),
    "no finish reason": ("openai", Raw({"choices": [SILENT]})),
    "no choices": ("openai", Raw({"choices": []})),
    "one choice unfinished": ("openai", Raw({"choices": [SILENT | {"finish_reason": "stop"}, SILENT | {"index": 1}]})),
    "tool_calls with none": ("openai", Raw({"choices": [SILENT | {"finish_reason": "tool_calls"}]})),
    "error after stop": ("openrouter", Raw([STOP, 'data: {"error":{"message":"No."}}\n\n', "data: [DONE]\n\n"])),
    "error beside stop": (
        "openai",
        Raw({"choices": [SILENT | {"finish_reason": "stop"}], "error": {"message": "No."}}),
    ),
    "no message_stop": ("anthropic", Raw([START, END_TURN])),
    "no stop reason": ("anthropic", Raw({"type": "message", "content": [], "stop_reason": None})),
    "useless block": ("anthropic", Raw([START, OPENED, STOPPED, END_TURN, message_event("message_stop")])),
    "created alone": ("codex", Raw([message_event("response.created", ',"response":{"status":"in_progress"}')])),
    "no status": ("foundry responses", Raw({"object": "response", "output": []})),
    "quota": ("codex", Reply(fault=Fail(error=Error(429, code="insufficient_quota")))),
}


@pytest.mark.parametrize(("endpoint", "answer"), NOT_NORMAL.values(), ids=NOT_NORMAL)
@both_ways
def test_a_native_endpoint_needs_its_own_normal_terminal(gateway, upstream, first, endpoint, answer, stream):
    first(NATIVE[endpoint])
    upstream.script(answer, model="first")
    assert gateway.client("messages").say("smart", stream=stream).text == "Something."
    assert called(upstream) == ["first", "second"]


@both_ways
def test_when_nothing_better_comes_the_client_is_told_and_asked_not_to_retry(gateway, upstream, sdk, stream):
    gateway.route(upstream, ["a/m", "b/m"], "gemini")
    upstream.script(Reply(" \n"))
    error = refusal(sdk, stream=stream)
    assert (error.status, error.category, error.headers["x-should-retry"]) == (502, "empty_content", "false")
    assert len(upstream.requests) == 2


@pytest.mark.parametrize("protocol", ["chat", "responses", "messages", "gemini"])
@pytest.mark.parametrize(
    ("answer", "finish"),
    [
        (Reply(reasoning="Hm."), "stop"),
        (Reply(calls=[Call("tide")]), "tool_calls"),
        (Reply(finish="length"), "length"),
        (Reply(finish="filter"), "filter"),
    ],
    ids=["reasoning", "tool", "length", "filter"],
)
def test_these_replies_have_no_text_and_are_passed_on(gateway, upstream, protocol, answer, finish):
    gateway.route(upstream, ["a/m", "b/other"], protocol)
    upstream.script(answer)
    for stream in (False, True):
        assert gateway.client().say("smart", stream=stream, tools=[TIDE]).finish == finish
    assert called(upstream) == ["m", "m"]


def test_one_prompts_empty_answers_lock_nothing_but_three_prompts_do(gateway, upstream):
    gateway.route(upstream, retries=2)
    upstream.script(Error(500), Error(500), Reply())
    for protocol in ("chat", "responses", "messages", "gemini"):
        for stream in (False, True):
            gateway.client(protocol).post("smart", "If there is no news, say nothing.", stream=stream)
    gateway.client().post("smart", "Second")
    assert not gateway.holds()
    gateway.client().post("smart", "Third")
    assert gateway.holds()["a/m"].category == "empty_content"


def test_retry_empty_repeats_a_guarded_attempt_once(gateway, upstream, first):
    first({"provider": "deepseek"}, retry_empty=True)
    assert gateway.client().say("smart").text == "Something."
    assert called(upstream) == ["first", "first", "second"]
    assert whys(gateway.log()[0]) == ["first", "transient", "fallback"]


def test_the_verdict_survives_deduplication(gateway, upstream, sdk, first):
    first(NATIVE["anthropic"])
    gate = threading.Event()
    upstream.script(Reply(wait=gate), model="first")
    results = together(gateway, gate, *[lambda: sdk.say("smart", temperature=0)] * 2)
    assert [(result.text, result.finish) for result in results] == [("", "stop")] * 2
    assert [row.verdict for row in gateway.log()] == ["valid_empty"] * 2
    assert called(upstream) == ["first"]
