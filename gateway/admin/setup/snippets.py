"""Ready-to-paste client set-up for one model name."""

import json
from shlex import quote

from django.http import HttpRequest

from combos.names import filled


def snippets(request: HttpRequest, model: str, secret: str = "YOUR_CLIENT_KEY") -> dict[str, str]:
    root = request.build_absolute_uri("/").rstrip("/")
    model = filled(model, "MODEL")
    name = json.dumps(model, ensure_ascii=False)  # also a string in Python, JavaScript and TOML
    messages = '[{"role": "user", "content": "Hello"}]'
    body = f'{{"model": {name}, "messages": {messages}}}'
    return {
        "curl": f"""curl {quote(f"{root}/v1/chat/completions")} \\
  -H 'Authorization: Bearer {secret}' \\
  -H 'Content-Type: application/json' \\
  -d {quote(body)}""",
        "OpenAI SDK": f"""from openai import OpenAI

client = OpenAI(base_url="{root}/v1", api_key="{secret}")
reply = client.chat.completions.create(model={name}, messages={messages})
print(reply.choices[0].message.content)""",
        "Anthropic SDK": f"""from anthropic import Anthropic

client = Anthropic(base_url="{root}", api_key="{secret}")
reply = client.messages.create(model={name}, max_tokens=1024, messages={messages})
print(reply.content[-1].text)""",
        "Gemini SDK": f"""from google import genai

client = genai.Client(api_key="{secret}", http_options={{"base_url": "{root}"}})
print(client.models.generate_content(model={name}, contents="Hello").text)""",
        "Claude Code": f"""ANTHROPIC_BASE_URL={quote(root)} ANTHROPIC_AUTH_TOKEN={secret} \\
  ANTHROPIC_DEFAULT_HAIKU_MODEL={quote(model)} \\
  ANTHROPIC_DEFAULT_SONNET_MODEL={quote(model)} \\
  ANTHROPIC_DEFAULT_OPUS_MODEL={quote(model)} \\
  claude --model {quote(model)}""",
        "Codex": f"""# Put this in ~/.codex/config.toml, and run: TURNOUT_KEY={secret} codex
model = {name}
model_provider = "turnout"

[model_providers.turnout]
name = "Turnout"
base_url = "{root}/v1"
env_key = "TURNOUT_KEY"
wire_api = "responses\"""",
    }
