"""How to point each coding agent at a gateway, and which of its tools reads a file."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field

from tests.support.process import ROOT

NPM_PREFIX = ROOT / ".cache" / "clients"


@dataclass(frozen=True)
class Launch:
    command: list  # the task is added at the end
    env: dict
    files: dict = field(default_factory=dict)  # by path under the home folder


@dataclass(frozen=True)
class Agent:
    package: str
    launch: Callable  # (url, key, model) -> Launch
    tool: str
    arguments: Callable  # the file's path -> the tool's arguments
    model: str = "smart"
    requests: int = 2  # one draws the tool call, and one carries its result


def claude_code(url, key, model):
    quiet = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_ERROR_REPORTING")
    env = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_AUTH_TOKEN": key, "DISABLE_AUTOUPDATER": "1"}
    env |= {f"ANTHROPIC_DEFAULT_{tier}_MODEL": model for tier in ("HAIKU", "SONNET", "OPUS")}
    return Launch(["claude", "--allowedTools", "Read", "--model", model, "-p"], env | dict.fromkeys(quiet, "1"))


def codex(url, key, model):
    config = f"""
        model = "{model}"
        model_provider = "turnout"
        check_for_update_on_startup = false
        analytics.enabled = false

        [model_providers.turnout]
        name = "Turnout"
        base_url = "{url}/v1"
        env_key = "TURNOUT_KEY"
        wire_api = "responses"
    """
    return Launch(["codex", "exec", "--skip-git-repo-check"], {"TURNOUT_KEY": key}, {".codex/config.toml": config})


def opencode(url, key, model):
    options = {"baseURL": f"{url}/v1", "apiKey": key}
    provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {model: {}}}
    config = {"model": f"turnout/{model}", "provider": {"turnout": provider}, "autoupdate": False, "share": "disabled"}
    env = {
        f"OPENCODE_DISABLE_{name}": "1" for name in ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
    }
    return Launch(["opencode", "run"], env, {".config/opencode/opencode.json": json.dumps(config)})


def gemini_cli(url, key, model):
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "general": {"enableAutoUpdate": False},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
    }
    env = {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": key, "GEMINI_CLI_TRUST_WORKSPACE": "true"}
    return Launch(["gemini", "-m", model, "-p"], env, {".gemini/settings.json": json.dumps(settings)})


def _shell(path):
    return {"cmd": f"cat {path}"}


def _script(path):
    return {"input": f"text(await tools.exec_command({json.dumps(_shell(path))}));"}


AGENTS = {
    "claude-code": Agent("@anthropic-ai/claude-code", claude_code, "Read", lambda path: {"file_path": path}),
    "codex": Agent("@openai/codex", codex, "exec_command", _shell),
    # Under this name Codex declares its tools in an input item, and its main tool takes free-form JavaScript.
    "codex-freeform": Agent("@openai/codex", codex, "exec", _script, model="gpt-6.3-astra"),
    # opencode also asks for a title.
    "opencode": Agent("opencode-ai", opencode, "read", lambda path: {"filePath": path}, requests=3),
    "gemini-cli": Agent("@google/gemini-cli", gemini_cli, "read_file", lambda path: {"file_path": path}),
}
