"""A `custom` connection knows nothing of its server's template, and learns from the first rejection."""

import pytest

from tests.support.clients import http_client

LATE_SYSTEM = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Hello."},
    {"role": "assistant", "content": "Hello."},
    {"role": "system", "content": "Name cities in English."},
    {"role": "user", "content": "What is the capital of France?"},
]


@pytest.mark.parametrize("template", ["gemma3", "qwen3.5"])
def test_a_template_rejection_is_cured_and_the_cure_remembered(servers, chat_client, template, stream):
    direct = http_client().post(f"{servers[template]}/chat/completions", json={"messages": LATE_SYSTEM})
    assert (direct.status_code, "Jinja Exception" in direct.text) == (400, True)

    model = f"custom-{template}/{'streamed' if stream else 'whole'}"  # a cure is remembered for each model name
    options = {"stream": stream, "max_tokens": 8, "temperature": 0, "extra": {"messages": LATE_SYSTEM}}
    first, second = (chat_client.say(model, **options) for _ in range(2))
    assert first.usage.total_output > 0
    assert [result.headers["x-turnout-attempts"] for result in (first, second)] == ["2", "1"]


@pytest.mark.parametrize("template", ["gemma3", "qwen3.5"])
def test_a_catalog_connection_needs_no_repair(chat_client, template):
    result = chat_client.say(f"{template}/{template}", max_tokens=8, temperature=0, extra={"messages": LATE_SYSTEM})
    assert result.headers["x-turnout-attempts"] == "1"
