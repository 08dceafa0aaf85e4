"""Each provider is called at its own URL, with its own kind of credential."""

import msgspec
import pytest
from genai_prices.data import providers as price_lists

from providers.catalog import CATALOG
from providers.models import Connection
from providers.urls import api_root, join
from providers.wire.protocols import PROTOCOLS
from providers.wire.quirks import Quirks
from tests.protocols.helpers import ASK, adjustments, sent, use
from tests.support.gateway import UPSTREAM_KEY
from tests.support.upstream import Raw

URLS = {
    "openai": "https://api.openai.com/v1/chat/completions",
    "anthropic": "https://api.anthropic.com/v1/messages",
    "gemini": "https://generativelanguage.googleapis.com/v1beta/models/m:generateContent",
    "openrouter": "https://openrouter.ai/api/v1/chat/completions",
    "azure-openai": "/openai/v1/chat/completions",
    "azure-foundry": "/openai/v1/responses",
    "codex": "https://chatgpt.com/backend-api/codex/responses",
    "deepseek": "https://api.deepseek.com/chat/completions",
    "mistral": "https://api.mistral.ai/v1/chat/completions",
    "groq": "https://api.groq.com/openai/v1/chat/completions",
    "xai": "https://api.x.ai/v1/chat/completions",
    "cerebras": "https://api.cerebras.ai/v1/chat/completions",
    "together": "https://api.together.ai/v1/chat/completions",
    "fireworks": "https://api.fireworks.ai/inference/v1/chat/completions",
    "perplexity": "https://api.perplexity.ai/v1/responses",
    "huggingface": "https://router.huggingface.co/v1/chat/completions",
    "moonshot": "https://api.moonshot.ai/v1/chat/completions",
    "zai": "https://api.z.ai/api/paas/v4/chat/completions",
    "nvidia": "https://integrate.api.nvidia.com/v1/chat/completions",
    "arcee": "https://api.arcee.ai/api/v1/chat/completions",
    "baseten": "https://inference.baseten.co/v1/chat/completions",
    "cloudflare": "/chat/completions",
    "deepinfra": "https://api.deepinfra.com/v1/openai/chat/completions",
    "digitalocean": "https://inference.do-ai.run/v1/chat/completions",
    "nebius": "https://api.tokenfactory.nebius.com/v1/chat/completions",
    "novita": "https://api.novita.ai/openai/chat/completions",
    "ovhcloud": "https://oai.endpoints.kepler.ai.cloud.ovh.net/v1/chat/completions",
    "sambanova": "https://api.sambanova.ai/v1/chat/completions",
    "scaleway": "https://api.scaleway.ai/v1/chat/completions",
    "siliconflow": "https://api.siliconflow.com/v1/chat/completions",
    "databricks": "/serving-endpoints/chat/completions",
    "vercel": "https://ai-gateway.vercel.sh/v1/chat/completions",
    "ollama-cloud": "https://ollama.com/v1/chat/completions",
    "cohere": "https://api.cohere.ai/compatibility/v1/chat/completions",
    "meta": "https://api.meta.ai/v1/responses",
    "minimax": "https://api.minimax.io/v1/chat/completions",
    "dashscope": "https://dashscope-intl.aliyuncs.com/compatible-mode/v1/chat/completions",
    "qianfan": "https://qianfan.baidubce.com/v2/chat/completions",
    "volcengine": "https://ark.cn-beijing.volces.com/api/v3/chat/completions",
    "zhipu": "https://open.bigmodel.cn/api/paas/v4/chat/completions",
    "sglang": "http://127.0.0.1:30000/v1/chat/completions",
    "ollama": "http://localhost:11434/v1/chat/completions",
    "llamacpp": "http://127.0.0.1:8080/v1/chat/completions",
    "vllm": "http://127.0.0.1:8000/v1/chat/completions",
    "lmstudio": "http://localhost:1234/v1/chat/completions",
    "dmr": "http://localhost:12434/engines/v1/chat/completions",
    "custom": "/chat/completions",
}
ELSEWHERE = ("demo", "bedrock", "vertex")  # the clouds have tests of their own
BEARER = {"authorization": f"Bearer {UPSTREAM_KEY}"}
ACCOUNT = {"chatgpt-account-id": "made-up-account"}


def credentials(request):
    return {name: value for name, value in request.headers.items() if UPSTREAM_KEY in value}


def test_each_provider_has_its_url():
    def url(provider):
        protocol = provider.protocols[0]
        return join(api_root(provider, protocol, ""), PROTOCOLS[protocol].path("m", False))

    assert {name: url(provider) for name, provider in CATALOG.items() if name not in ELSEWHERE} == URLS


def test_each_provider_is_called_on_each_of_its_protocols_with_one_credential(gateway, upstream):
    offers = [(name, protocol) for name in URLS for protocol in CATALOG[name].protocols]
    common = {"base_url": upstream.url, "api_key": UPSTREAM_KEY, "headers": ACCOUNT}
    gateway.configure(connections=[{"name": f"{n}-{p}", "provider": n, "protocol": p, **common} for n, p in offers])
    for name, protocol in offers:
        assert gateway.client().post(f"{name}-{protocol}/m").status_code == 200
        request = upstream.requests[-1]
        header = None if name == "openrouter" else {"messages": "x-api-key", "gemini": "x-goog-api-key"}.get(protocol)
        assert (request.protocol, credentials(request)) == (protocol, {header: UPSTREAM_KEY} if header else BEARER)
        assert protocol != CATALOG[name].protocols[0] or URLS[name].endswith(request.path)


def test_each_price_id_is_in_the_price_list():
    assert {provider.prices for provider in CATALOG.values()} - {None} <= {listed.id for listed in price_lists}


def test_perplexity_gets_each_kind_of_model_name_at_its_own_endpoint(gateway, upstream, sdk):
    gateway.configure(connections=[{"name": "a", "provider": "perplexity", "base_url": upstream.url, "api_key": "k"}])
    for model, path in [("perplexity/sonar", "/v1/responses"), ("sonar", "/chat/completions")]:
        sdk.say(f"a/{model}")
        assert upstream.requests[-1].path == path


def test_a_connection_keeps_a_name_that_has_since_become_a_providers_id(gateway, upstream):
    use_custom = {"name": "deepinfra", "provider": "custom", "base_url": upstream.url}
    gateway.configure(connections=[use_custom])
    Connection.objects.create(name="meta", provider="groq")
    gateway.configure(connections=[use_custom, {"name": "meta", "provider": "groq", "enabled": False}])
    assert gateway.client().post("deepinfra/m").status_code == 200


def test_messages_are_merged_for_open_weights_and_not_for_first_parties():
    merging = {name for name, provider in CATALOG.items() if msgspec.convert(provider.quirks, Quirks).merge_messages}
    assert set(CATALOG) - merging == {
        *("openai", "anthropic", "gemini", "azure-openai", "azure-foundry", "codex"),
        *("deepseek", "mistral", "xai", "moonshot", "zai", "demo"),
        *("cohere", "meta", "minimax", "dashscope", "volcengine", "zhipu", "bedrock", "vertex"),
    }


@pytest.mark.parametrize("fields", [{"auth": "bearer"}, {"api_key": f"sk-ant-oat01-{UPSTREAM_KEY}"}])
def test_an_anthropic_token_goes_as_a_bearer_alone(gateway, upstream, fields):
    use(gateway, upstream, "messages", provider="anthropic", **fields)
    gateway.client().post("a/m")
    assert list(credentials(upstream.requests[0])) == ["authorization"]


def test_codex_gets_what_its_backend_demands(gateway, upstream, sdk):
    use(gateway, upstream, "responses", provider="codex", headers=ACCOUNT)
    result, request = sdk.say("a/m", max_tokens=100, temperature=0.5), upstream.requests[0]
    assert result.text == "Hello from upstream."
    assert (request.json["stream"], request.json["store"], bool(request.json["instructions"])) == (True, False, True)
    assert not request.json.keys() & {"max_output_tokens", "temperature"}
    assert adjustments(result) >= {"dropped max_output_tokens", "dropped temperature"}
    assert request.headers.items() >= (ACCOUNT | BEARER | {"user-agent": "Turnout"}).items()
    assert "originator" not in request.headers


def test_codex_gets_a_list_with_no_system_role(gateway, upstream):
    use(gateway, upstream, "responses", provider="codex", headers=ACCOUNT)
    gateway.client("responses").post("a/m", input="Hi", store=True)
    assert (sent(upstream)["input"][0]["content"], sent(upstream)["store"]) == ("Hi", False)
    gateway.client("responses").post("a/m", input=[{"role": "system", "content": "Be brief."}, ASK])
    assert [item["role"] for item in sent(upstream)["input"]] == ["developer", "user"]


def test_a_models_quirks_come_before_the_connections_and_those_before_the_catalogs(gateway, upstream):
    models = {"own": {"quirks": {"token_limit_field": "max_completion_tokens"}}}
    use(gateway, upstream, provider="openai", quirks={"token_limit_field": "max_tokens"}, models=models)
    for model, field in [("m", "max_tokens"), ("own", "max_completion_tokens")]:
        gateway.client("messages").post(f"a/{model}")
        assert sent(upstream)[field] == 256


PASTED = [
    ("custom", "chat", "/v1", "/v1/chat/completions"),
    ("custom", "chat", "/v1/ ", "/v1/chat/completions"),
    ("custom", "chat", "/api/v4", "/api/v4/chat/completions"),
    ("custom", "chat", "/v1/chat/completions", "/v1/chat/completions"),
    ("custom", "chat", "/v1beta/openai/", "/v1beta/openai/chat/completions"),
    ("custom", "responses", "/v1/chat/completions", "/v1/responses"),
    ("custom", "messages", "", "/v1/messages"),
    ("custom", "messages", "/v1", "/v1/messages"),
    ("custom", "messages", "/anthropic", "/anthropic/v1/messages"),
    ("custom", "messages", "/v1/messages/", "/v1/messages"),
    ("custom", "gemini", "", "/v1beta/models/m:generateContent"),
    ("custom", "gemini", "/v1", "/v1/models/m:generateContent"),
    ("custom", "gemini", "/v1beta/models/x:streamGenerateContent?alt=sse", "/v1beta/models/m:generateContent"),
    ("minimax", "messages", "/v1", "/anthropic/v1/messages"),
    ("minimax", "chat", "", "/v1/chat/completions"),
    ("databricks", "chat", "/", "/serving-endpoints/chat/completions"),
    ("dashscope", "chat", "", "/compatible-mode/v1/chat/completions"),
    ("ollama", "chat", "", "/v1/chat/completions"),
    ("openrouter", "messages", "/api", "/api/v1/messages"),
    ("azure-foundry", "messages", "/anthropic/", "/anthropic/v1/messages"),
    ("azure-openai", "chat", "/d/chat/completions?api-version=1", "/d/chat/completions?api-version=1"),
]


def test_a_base_url_works_as_people_paste_it(gateway, upstream):
    gateway.configure(
        connections=[
            {"name": f"c{at}", "provider": provider, "protocol": p, "base_url": upstream.url + path, "api_key": "k"}
            for at, (provider, p, path, _) in enumerate(PASTED)
        ]
    )
    for at in range(len(PASTED)):
        gateway.client().post(f"c{at}/m")
    assert [f"{each.path}?{each.query}".rstrip("?") for each in upstream.requests] == [row[-1] for row in PASTED]


@pytest.mark.parametrize("answer", [Raw("Not Found", 404), Raw("<html>Welcome</html>", content_type="text/html")])
def test_a_wrong_base_url_is_shown_with_the_url_that_was_called(gateway, upstream, answer):
    use(gateway, upstream)
    upstream.script(answer)
    assert f"{upstream.url}/v1/chat/completions" in gateway.client().post("a/m").json()["error"]["message"]
