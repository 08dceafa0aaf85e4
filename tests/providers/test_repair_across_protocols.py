"""Rejections in providers' own words: what cures each, and whether every later request should get the cure."""

from tests.protocols.helpers import adjustments, each_client, sent, use
from tests.support.upstream import Error

TOO_MANY = "max_tokens: 32000 > 8192, which is the maximum allowed number of output tokens for m"


def attempts(gateway):
    return [len(row.attempts) for row in gateway.log()]


@each_client()
def test_a_stated_output_limit_is_kept_to_from_then_on(gateway, upstream, client):
    use(gateway, upstream, "messages")
    upstream.script(lambda request: Error(400, TOO_MANY) if request.json["max_tokens"] > 8192 else "Low.")
    for limit in (None if client != "messages" else 9000, 20_000, 100):
        gateway.client(client).say("a/m", max_tokens=limit, stream=True)
    assert [request.json["max_tokens"] for request in upstream.requests[1:]] == [8192, 8192, 100]
    assert attempts(gateway) == [2, 1, 1]


def test_an_output_limit_that_the_operator_set_stands(gateway, upstream):
    use(gateway, upstream, "messages", models={"m": {"max_output_tokens": 32000}})
    upstream.script(Error(400, TOO_MANY))
    assert (gateway.client().post("a/m").status_code, len(upstream.requests)) == (400, 1)


def test_an_unverified_organisation_gets_reasoning_without_summaries(gateway, upstream):
    use(gateway, upstream, "responses")
    upstream.script(Error(400, "Your organization must be verified to generate reasoning summaries."), "Low.")
    for _ in range(2):
        assert adjustments(gateway.client().say("a/m", reasoning=True)) == {"dropped reasoning.summary"}
    assert (sent(upstream)["reasoning"], attempts(gateway)) == ({"effort": "medium"}, [2, 1])


def test_a_model_without_encrypted_reasoning_keeps_the_rest_of_include(gateway, upstream):
    use(gateway, upstream, "responses")
    upstream.script(Error(400, "Encrypted content is not supported with this model."), "Low.")
    gateway.client().say("a/m")
    gateway.client("responses").post("a/m", include=["reasoning.encrypted_content", "file_search_call.results"])
    assert (sent(upstream)["include"], attempts(gateway)) == (["file_search_call.results"], [2, 1])


def test_an_older_claude_still_thinks_for_a_client_that_asks_in_the_newer_way(gateway, upstream):
    def older(request):
        if request.json["thinking"]["type"] == "adaptive":
            return Error(400, "adaptive thinking is not supported on this model")
        if "effort" in request.json["output_config"]:
            return Error(400, "This model does not support the effort parameter.")
        return "Low."

    use(gateway, upstream, "messages")
    upstream.script(older)
    newer = {"thinking": {"type": "adaptive"}, "output_config": {"effort": "high"}, "max_tokens": 32000}
    for _ in range(2):
        assert gateway.client("messages").post("a/m", **newer).status_code == 200
    assert (sent(upstream)["thinking"], attempts(gateway)) == ({"type": "enabled", "budget_tokens": 8192}, [3, 1])


@each_client()
def test_a_newer_claude_still_thinks_for_a_client_that_gives_a_budget(gateway, upstream, client):
    use(gateway, upstream, "messages")
    upstream.script(Error(400, '"thinking.type.enabled" is not supported for this model.'), "Low.")
    for _ in range(2):
        gateway.client(client).say("a/m", reasoning=True)
    assert (sent(upstream)["thinking"]["type"], attempts(gateway)) == ("adaptive", [2, 1])


def test_top_p_gives_way_to_temperature_only_when_both_are_set(gateway, upstream):
    use(gateway, upstream, "messages")
    upstream.script(Error(400, "`temperature` and `top_p` cannot both be specified for this model."), "Low.")
    assert adjustments(gateway.client().post("a/m", temperature=0.5, top_p=0.9)) == {"dropped top_p"}
    assert sent(upstream)["temperature"] == 0.5
    gateway.client().post("a/m", top_p=0.9)
    assert sent(upstream)["top_p"] == 0.9


def test_a_clients_own_words_in_a_rejection_teach_nothing(gateway, upstream):
    def quoting(request):
        return Error(400, f"Unknown parameter: 'reasoning.{TOO_MANY}'.") if "reasoning" in request.json else "Low."

    use(gateway, upstream, "responses")
    upstream.script(quoting)
    gateway.client("responses").post("a/m", reasoning={TOO_MANY: 1}, max_output_tokens=9000)
    gateway.client("responses").post("a/m", max_output_tokens=9000)
    assert sent(upstream)["max_output_tokens"] == 9000
