"""What a client learns beside its answer: its limits, the cost, a model's facts, and ids that the log knows."""

import re

import pytest
from django.contrib.auth.models import User
from django.test import Client

from gateway.models import StaffToken
from tests.protocols.helpers import use
from tests.support.clients import PROTOCOLS, http_client
from tests.support.gateway import KEY, connection
from tests.support.upstream import Reply, Usage

ASKED = [{"role": "user", "content": "Hi"}]
MODELS = {
    "big": {"context_window": 9000, "max_output_tokens": 900, "input_price": 2.5, "output_price": 10},
    "small": {"context_window": 4000},
}


def post(gateway, protocol="chat", *, stream=False, headers=()):
    path, body = {
        "chat": ("chat/completions", {"messages": ASKED}),
        "responses": ("responses", {"input": "Hi"}),
        "messages": ("messages", {"messages": ASKED, "max_tokens": 9}),
        "gemini": (
            f"models/a/big:{'streamGenerateContent?alt=sse' if stream else 'generateContent'}",
            {"contents": [{"parts": [{"text": "Hi"}]}]},
        ),
    }[protocol]
    body |= {} if protocol == "gemini" else {"model": "a/big", "stream": stream}
    return http_client().post(f"{gateway.url}/v1/{path}", json=body, headers={"x-api-key": KEY, **dict(headers)})


def test_replies_carry_the_keys_limits_and_a_whole_one_its_cost(gateway, upstream):
    key = {"name": "tests", "secret": KEY, "requests_per_minute": 2, "tokens_per_minute": 1000}
    gateway.configure(connections=[connection("a", upstream, models=MODELS)], keys=[key])
    upstream.script(Reply("Hello", usage=Usage(input=4, output=3)))
    whole, streamed, refused = (post(gateway, stream=each).headers for each in (False, True, False))
    assert [each["x-ratelimit-remaining-requests"] for each in (whole, streamed, refused)] == ["1", "0", "0"]
    assert (whole["x-ratelimit-limit-tokens"], whole["x-ratelimit-remaining-tokens"]) == ("1000", "993")
    assert re.fullmatch(r"(5\d|60)s", refused["x-ratelimit-reset-requests"])
    assert [each.get("x-turnout-cost") for each in (whole, streamed, refused)] == ["0.00004", None, None]


def test_no_limit_and_no_price_give_no_header(gateway, upstream):
    use(gateway, upstream)
    assert not [name for name in post(gateway).headers if "ratelimit" in name or "cost" in name]


def test_models_have_their_windows_and_prices(gateway, upstream):
    combos = [{"name": "both", "targets": ["a/big", "a/small"]}, {"name": "unknown", "targets": ["a/other"]}]
    gateway.configure(connections=[connection("a", upstream, models=MODELS)], combos=combos)
    listed = {each.id: each.model_extra for each in gateway.client().sdk.models.list()}
    assert (listed["both"]["context_length"], listed["unknown"]) == (4000, {})
    assert listed["both"]["pricing"] == {"prompt": "0.0000025", "completion": "0.00001"}
    anthropic = gateway.client("messages").sdk.models.retrieve("both")
    assert (anthropic.max_input_tokens, anthropic.max_tokens) == (4000, 900)
    assert gateway.client("gemini").sdk.models.get(model="models/a/big").input_token_limit == 9000


@pytest.mark.parametrize("upstream_protocol", ["chat", "messages"])
def test_the_log_has_the_id_that_the_client_saw_and_the_one_that_it_sent(gateway, upstream, upstream_protocol):
    use(gateway, upstream, upstream_protocol)
    sent = {"x-client-request-id": "trace-7"}
    replies = [post(gateway, each, stream=stream, headers=sent) for each in PROTOCOLS for stream in (False, True)]
    seen = [re.search(r'"(?:id|responseId)": ?"([^"]+)"', reply.text)[1] for reply in replies]
    assert [(row.reply_id, row.client_request_id) for row in gateway.log()] == [(each, "trace-7") for each in seen]


def test_the_log_is_searched_by_any_of_its_ids(gateway, upstream):
    use(gateway, upstream)
    reply = post(gateway, headers={"x-request-id": "trace-7"})
    post(gateway, "gemini")
    gateway.log()
    user = User.objects.create_superuser("operator")
    (admin := Client()).force_login(user)
    api = Client(headers={"authorization": f"Bearer {StaffToken.issue(user)}"})
    ids = {"request_id": reply.headers["x-request-id"], "reply_id": reply.json()["id"], "client_request_id": "trace-7"}
    for name, value in ids.items():
        (row,) = admin.get("/admin/evidence/requestlog/", {"q": value}).context["cl"].result_list
        (found,) = api.get("/api/log/", {name: value}).json()["results"]
        assert row.request_id == found["request_id"] == ids["request_id"]
    assert "trace-7" in admin.get(f"/admin/evidence/requestlog/{row.pk}/change/").text
