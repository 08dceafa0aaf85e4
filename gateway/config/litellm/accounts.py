"""From a deployment's `litellm_params` to the connection that reaches it, and the model's name there."""

import re
from typing import Any

from django.conf import settings

from gateway.config.litellm.source import Settings
from providers.auth.credentials import ENVIRONMENT
from providers.catalog import CATALOG, CHAT, RESPONSES
from providers.clouds import AWS, GOOGLE, Cloud
from providers.rules import quoted

Entry = dict[str, Any]

# LiteLLM's prefixes that are not also the catalog's ids.
_PROVIDERS = {
    "azure": "azure-openai",
    "azure_ai": "azure-openai",
    "bedrock_converse": "bedrock",
    "bigmodel": "zhipu",
    "cohere_chat": "cohere",
    "docker_model_runner": "dmr",
    "fireworks_ai": "fireworks",
    "gradient_ai": "digitalocean",
    "hosted_vllm": "vllm",
    "llamafile": "llamacpp",
    "lm_studio": "lmstudio",
    "nvidia_nim": "nvidia",
    "ollama_chat": "ollama",
    "together_ai": "together",
    "vercel_ai_gateway": "vercel",
    "vertex_ai": "vertex",
    "vertex_ai_beta": "vertex",
    "zhipuai": "zhipu",
    **dict.fromkeys(["aiohttp_openai", "custom_openai", "litellm_proxy", "openai_like"], "custom"),
}
# Where LiteLLM looks for a key that is not given, if not only in PREFIX_API_KEY.
_KEY_VARIABLES = {
    "cohere": ["COHERE_API_KEY", "CO_API_KEY"],
    "fireworks": ["FIREWORKS_AI_API_KEY", "FIREWORKS_API_KEY"],
    "gemini": ["GEMINI_API_KEY", "GOOGLE_API_KEY"],
    "huggingface": ["HF_TOKEN", "HUGGINGFACE_API_KEY"],
    "perplexity": ["PERPLEXITYAI_API_KEY", "PERPLEXITY_API_KEY"],
    "scaleway": ["SCW_SECRET_KEY"],
    "together": ["TOGETHERAI_API_KEY", "TOGETHER_API_KEY", "TOGETHER_AI_API_KEY"],
    "volcengine": ["VOLCENGINE_API_KEY", "ARK_API_KEY"],
}
_UNPREFIXED = {
    "openai": re.compile(r"(ft:)?(gpt-|chatgpt-|o\d|text-embedding-(3|ada)|dall-e|whisper|tts-|omni-moderation)"),
    "anthropic": re.compile("claude-"),
    "vertex_ai": re.compile("gemini-"),
    "bedrock": re.compile(r"((us|eu|apac|global)\.)?(anthropic|amazon|meta|cohere|mistral)\."),
}
# The kinds of model that are served. Apart from `responses`, the client's path says which it is.
_MODES = (
    "responses",
    "chat",
    "completion",
    "embedding",
    "rerank",
    "moderation",
    "image_generation",
    "audio_speech",
    "audio_transcription",
)
_BY_ADDRESS = {provider.base_url: provider.id for provider in CATALOG.values() if provider.needs_key}
_AZURE_PATH = re.compile(r"(\.azure\.com)/(openai|models|anthropic)\b.*")
_BEDROCK_ROUTE = re.compile("^(converse|invoke)/")


class Unsupported(Exception):
    """Why a deployment is left out."""


def read_account(params: Settings, info: Settings) -> tuple[Entry, str]:
    """A connection's entry, without a name, and the model."""
    prefix, model = _split_model(params)
    provider = _PROVIDERS.get(prefix, prefix)
    if provider == "bedrock":
        model = params.known_text("model_id") or _BEDROCK_ROUTE.sub("", model)
        entry = _bedrock(params, model)
    elif provider == "vertex":
        entry = _vertex(params, model)
    elif provider == "azure-openai":
        entry = _azure(params, prefix, model)
    else:
        entry = _with_key(params, prefix, provider)
    if provider in ("openai", "azure-openai") and model.startswith("responses/"):
        entry["protocol"], model = RESPONSES, model.removeprefix("responses/")
    elif info.values.get("mode") == "responses":
        entry["protocol"] = RESPONSES
    elif "extra_body" in params.values and (known := CATALOG.get(entry["provider"])) and CHAT in known.protocols[:1]:
        entry["protocol"] = CHAT  # its fields are Chat's
    if info.values.get("mode") in _MODES:
        info.text("mode")
    entry["headers"] = _headers(params)
    return _given(entry), model


def _split_model(params: Settings) -> tuple[str, str]:
    if not (name := params.known_text("model")):
        raise Unsupported("Its model is not known.")
    if prefix := params.known_text("custom_llm_provider"):
        return prefix, name.removeprefix(f"{prefix}/")
    prefix, slash, model = name.partition("/")
    if slash:
        return prefix, model
    if params.values.get("api_base") and not _UNPREFIXED["anthropic"].match(name):
        return "openai", name
    if prefix := next((prefix for prefix, pattern in _UNPREFIXED.items() if pattern.match(name)), ""):
        return prefix, name
    raise Unsupported(f"Its model {quoted(name)} names no provider. Write it as provider/model.")


def _with_key(params: Settings, prefix: str, provider: str) -> Entry:
    stem = prefix.removesuffix("_chat").upper()
    base_url = params.text("api_base") or params.text("base_url")
    base_url = base_url or params.variable(f"{stem}_API_BASE", f"{stem}_BASE_URL")
    api_key, key_variables = params.text("api_key"), _KEY_VARIABLES.get(provider, [f"{stem}_API_KEY"])
    if provider not in CATALOG:
        if not base_url:
            raise Unsupported(f"Turnout has no provider {quoted(prefix)}. If it speaks OpenAI's API, give api_base.")
        params.note("model", f"Turnout has no provider {quoted(prefix)}, and takes it to speak OpenAI's API.")
        provider = "custom"
    elif provider == "openai" and base_url:  # LiteLLM's way to name any server that speaks Chat
        provider = _BY_ADDRESS.get(base_url.rstrip("/"), "custom")
        if provider != "custom" and CHAT not in CATALOG[provider].protocols:
            provider = "custom"
        if provider != "openai" and not api_key:
            params.note("api_key", "None is given, and OPENAI_API_KEY is not sent to another host. Add one if needed.")
            return {"provider": provider, "base_url": base_url}
    known = CATALOG[provider]
    if provider == "cloudflare" and not base_url:
        account = params.variable("CLOUDFLARE_ACCOUNT_ID") or "${CLOUDFLARE_ACCOUNT_ID}"
        base_url = f"https://api.cloudflare.com/client/v4/accounts/{account}/ai/v1"
    elif provider == "dashscope" and not base_url:
        base_url = "https://dashscope.aliyuncs.com"  # LiteLLM's default region is not the catalog's
    elif not known.base_url and not base_url:
        base_url = f"${{{stem}_API_BASE}}"
    api_key = api_key or params.variable(*key_variables) or (f"${{{key_variables[0]}}}" if known.needs_key else None)
    return {"provider": provider, "base_url": None if base_url == known.base_url else base_url, "api_key": api_key}


def _azure(params: Settings, prefix: str, model: str) -> Entry:
    provider = "azure-foundry" if prefix == "azure_ai" and "claude" in model else "azure-openai"
    base_url = _AZURE_PATH.sub(r"\1", _setting(params, "api_base", f"{prefix.upper()}_API_BASE"))
    entry: Entry = {"provider": provider, "base_url": base_url}
    has_key = not params.values.keys().isdisjoint(("api_key", "azure_ad_token")) or params.variable("AZURE_API_KEY")
    names_app = "client_id" in params.values or params.variable("AZURE_CLIENT_SECRET")
    if "client_secret" not in params.values and (has_key or not names_app):
        token = params.text("azure_ad_token")
        return entry | {"api_key": token or _setting(params, "api_key", f"{prefix.upper()}_API_KEY")}
    tenant = _setting(params, "tenant_id", "AZURE_TENANT_ID")
    entry["credentials"] = {
        "token_url": f"https://login.microsoftonline.com/{tenant}/oauth2/v2.0/token",
        "client_id": _setting(params, "client_id", "AZURE_CLIENT_ID"),
        "client_secret": _setting(params, "client_secret", "AZURE_CLIENT_SECRET"),
        "scope": params.text("azure_scope") or "https://cognitiveservices.azure.com/.default",
    }
    return entry


def _bedrock(params: Settings, model: str) -> Entry:
    entry: Entry = {
        "provider": "bedrock",
        "region": _aws_region(params, model),
        "base_url": params.text("aws_bedrock_runtime_endpoint") or params.text("api_base"),
    }
    names_keys = "aws_access_key_id" in params.values
    if api_key := params.text("api_key") or (not names_keys and params.variable("AWS_BEARER_TOKEN_BEDROCK")):
        return entry | {"api_key": api_key}
    if not names_keys and not params.variable("AWS_ACCESS_KEY_ID") and _is_own_host(entry, AWS):
        if "aws_role_name" in params.values:
            raise Unsupported("It assumes a role with no access key, and would otherwise run as the server's own role.")
        if "aws_profile_name" in params.values:
            raise Unsupported("It names an AWS profile, and would otherwise run as the server's default one.")
        return entry | _servers_identity(params)
    credentials = {
        "access_key_id": _setting(params, "aws_access_key_id", "AWS_ACCESS_KEY_ID"),
        "secret_access_key": _setting(params, "aws_secret_access_key", "AWS_SECRET_ACCESS_KEY"),
        "session_token": params.text("aws_session_token") or (not names_keys and params.variable("AWS_SESSION_TOKEN")),
        "role_arn": params.text("aws_role_name"),
        "external_id": params.text("aws_external_id"),
    }
    return entry | {"credentials": _given(credentials)}


def _aws_region(params: Settings, model: str) -> str:
    in_arn = re.match(r"arn:[a-z-]+:bedrock:([a-z0-9-]+):", model)
    region = params.text("aws_region_name") or (in_arn and in_arn[1])
    if region := region or params.variable("AWS_REGION_NAME", "AWS_REGION", "AWS_DEFAULT_REGION"):
        return region
    params.note("aws_region_name", "None is given, so it is us-west-2, which is LiteLLM's last resort. Check it.")
    return "us-west-2"


def _vertex(params: Settings, model: str) -> Entry:
    if "/" in model:
        raise Unsupported("On Vertex, Turnout calls only Google's and Anthropic's models.")
    entry: Entry = {
        "provider": "vertex",
        "project": params.text("vertex_ai_project")
        or _setting(params, "vertex_project", "VERTEXAI_PROJECT", "GOOGLE_CLOUD_PROJECT"),
        "region": params.text("vertex_location")
        or params.text("vertex_ai_location")
        or params.variable("VERTEXAI_LOCATION")
        or "us-central1",
        "base_url": params.text("api_base"),
    }
    if isinstance(params.values.get("vertex_credentials"), dict):
        return entry | {"credentials": params.json("vertex_credentials")}
    credentials = params.text("vertex_credentials") or params.variable("VERTEXAI_CREDENTIALS") or ""
    if not credentials and _is_own_host(entry, GOOGLE):
        return entry | _servers_identity(params)
    if not credentials.startswith("{"):
        credentials = credentials if credentials.startswith("${") else "${VERTEX_CREDENTIALS}"
        params.note("vertex_credentials", f"{credentials} must hold the file's text, and not its path.")
    return entry | {"credentials": credentials}


def _is_own_host(entry: Entry, cloud: Cloud) -> bool:
    """Whether the server's own identity could be sent there."""
    return not entry["base_url"] or cloud.owns(entry["base_url"])


def _servers_identity(params: Settings) -> Entry:
    """Gives a deployment with no credentials the server's own identity, as LiteLLM does, if that is allowed."""
    if settings.CLOUD_IDENTITY:
        params.note(None, "It has no credentials, so it uses the server's own. That needs TURNOUT_CLOUD_IDENTITY=1.")
        return {"credentials": ENVIRONMENT}
    params.note(
        None,
        "It has no credentials, and will not answer until you give its connection some. To use the server's own "
        "identity, as LiteLLM did, set TURNOUT_CLOUD_IDENTITY=1 here and on the server, and import again.",
    )
    return {}


def _headers(params: Settings) -> dict[str, str]:
    headers = {"openai-organization": params.text("organization")}
    for section in map(params.section, ("headers", "extra_headers")):
        headers |= {name.lower(): section.text(name) for name in list(section.values)}
    return _given(headers)


def _setting(params: Settings, name: str, *variables: str) -> str:
    """A setting that is needed, or else the variable that LiteLLM reads in its place."""
    return params.text(name) or params.variable(*variables) or f"${{{variables[0]}}}"


def _given(entry: Entry) -> Entry:
    return {name: value for name, value in entry.items() if value}
