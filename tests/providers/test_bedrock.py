"""Bedrock's two protocols, with the catalog's own settings. The scenario table and the fault tests cover the basics."""

import base64
import json

import pytest

from providers.connection_test import list_models
from providers.models import Connection
from providers.upstream import Account
from providers.wire.bedrock import control_plane
from tests.protocols.helpers import ASK, adjustments, each_client, post, sent, tool_turn
from tests.routing.helpers import both_ways, called, refusal
from tests.support.clients import PNG, TIDE, http_client
from tests.support.fake.event_stream import event
from tests.support.gateway import KEY, UPSTREAM_KEY
from tests.support.upstream import TOKEN_COUNT, Call, Error, Fail, Raw, Reply, Usage

CLAUDE, NOVA = "us.anthropic.claude-sonnet-4-5-20250929-v1:0", "us.amazon.nova-2-lite-v1:0"
LLAMA, QWEN = "us.meta.llama4-maverick-17b-instruct-v1:0", "qwen.qwen3-32b-v1:0"
TITAN, COHERE = "amazon.titan-embed-text-v2:0", "cohere.embed-v4:0"
ARN = "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/abc123"
TOOL = {"type": "function", "function": {"name": "tide", "description": "", "parameters": TIDE.parameters}}
SCHEMA = {"type": "json_schema", "json_schema": {"name": "port", "schema": TIDE.parameters}}
MARK, POINT = {"type": "ephemeral"}, {"cachePoint": {"type": "default"}}
PDF = base64.b64encode(b"%PDF-1.4 tides").decode()


@pytest.fixture(autouse=True)
def bedrock(gateway, upstream):
    def configure(**fields):
        entry = {"name": "a", "provider": "bedrock", "region": "us-east-1", "api_key": UPSTREAM_KEY}
        gateway.configure(connections=[entry | {"base_url": upstream.url} | fields])

    configure()
    return configure


def ask(gateway, model, client="chat", **fields):
    return post(gateway, client, model=f"a/{model}", **fields)


def call(gateway, path, headers=(), **body):
    return http_client().post(gateway.url + path, json=body, headers={"x-api-key": KEY, **dict(headers)})


def user(*parts):
    return {"role": "user", "content": list(parts)}


def file(name):
    return {"type": "file", "file": {"filename": name, "file_data": f"data:application/pdf;base64,{PDF}"}}


def whole(*blocks, stop="end_turn", **fields):
    usage = {"inputTokens": 1000, "outputTokens": 100}
    return {"output": {"message": {"content": list(blocks)}}, "stopReason": stop, "usage": usage} | fields


@each_client()
def test_only_a_messages_client_of_claude_is_forwarded(gateway, upstream, client):
    for model in (CLAUDE, NOVA):
        assert gateway.client(client).say(f"a/{model}", stream=True).text == "Hello from upstream."
    first = "bedrock-messages" if client == "messages" else "converse"
    assert [request.protocol for request in upstream.requests] == [first, "converse"]
    assert {request.headers["authorization"] for request in upstream.requests} == {f"Bearer {UPSTREAM_KEY}"}


def test_a_forwarded_body_keeps_its_fields_and_the_betas_that_bedrock_knows(gateway, upstream):
    body = {"max_tokens": 9, "messages": [ASK], "context_management": {"edits": []}, "metadata": {"user_id": "u"}}
    betas = "claude-code-20250219, context-management-2025-06-27,advanced-tool-use-2025-11-20,my secret"
    reply = call(gateway, "/v1/messages", {"anthropic-beta": betas}, model=f"a/{CLAUDE}", **body)
    kept = ["context-management-2025-06-27", "tool-search-tool-2025-10-19"]
    assert sent(upstream) == body | {"anthropic_version": "bedrock-2023-05-31", "anthropic_beta": kept}
    assert adjustments(reply) == {"dropped beta claude-code-20250219", "dropped an unknown beta"}


def test_an_arn_is_one_step_of_the_path_and_its_base_model_says_what_it_is(gateway, upstream, bedrock):
    bedrock(models={ARN: {"base_model": CLAUDE}})
    assert ask(gateway, ARN, "messages").status_code == ask(gateway, ARN, reasoning_effort="low").status_code == 200
    path = "/model/" + ARN.replace(":", "%3A").replace("/", "%2F")
    assert [request.raw_path for request in upstream.requests] == [f"{path}/invoke", f"{path}/converse"]
    assert sent(upstream)["additionalModelRequestFields"] == {"thinking": {"type": "enabled", "budget_tokens": 2048}}
    assert [row.cost_usd for row in gateway.log()] == [pytest.approx((11 * 3.3 + 7 * 16.5) / 1e6)] * 2


@pytest.mark.parametrize(
    ("model", "fields", "noted"),
    [
        (NOVA, {"reasoningConfig": {"type": "enabled", "maxReasoningEffort": "low"}}, set()),
        ("openai.gpt-oss-120b-1:0", {"reasoning_effort": "low"}, set()),
        (QWEN, {"reasoning_config": "low"}, set()),
        ("zai.glm-4.7", {"reasoning_effort": "high"}, {"sent reasoning effort low as high"}),
        (LLAMA, None, {"dropped the reasoning setting"}),
    ],
)
def test_reasoning_is_asked_for_in_each_familys_own_field(gateway, upstream, model, fields, noted):
    assert adjustments(ask(gateway, model, reasoning_effort="low")) == noted
    assert sent(upstream).get("additionalModelRequestFields") == fields


def test_settings_are_carried_or_named(gateway, upstream):
    settings = {"temperature": 1.5, "top_k": 5, "seed": 1, "stop": ["END"], "max_tokens": 9, "user": "u"}
    reply = ask(gateway, NOVA, service_tier="flex", tools=[TOOL], parallel_tool_calls=False, **settings)
    assert sent(upstream)["inferenceConfig"] == {"temperature": 1, "stopSequences": ["END"], "maxTokens": 9}
    assert sent(upstream)["additionalModelRequestFields"] == {"inferenceConfig": {"topK": 5}}
    assert sent(upstream)["serviceTier"] == {"type": "flex"}
    dropped = {"dropped seed", "dropped user", "dropped parallel_tool_calls"}
    assert adjustments(reply) == dropped | {"clamped temperature to 1"}


def test_tools_that_may_not_be_called(gateway, upstream):
    history = [ASK, *tool_turn("c1", "ebbing")]
    ask(gateway, CLAUDE, messages=history, tools=[TOOL], tool_choice="none")
    assert sent(upstream)["additionalModelRequestFields"] == {"tool_choice": {"type": "none"}}
    assert list(sent(upstream)["toolConfig"]) == ["tools"]
    for fields in ({"tools": [TOOL], "tool_choice": "none"}, {}):
        assert "sent earlier tool calls and results as text" in adjustments(
            ask(gateway, NOVA, messages=history, **fields)
        )
        assert "toolConfig" not in sent(upstream)
        assert sent(upstream)["messages"][-1]["content"][-1] == {"text": "ebbing"}


def test_turns_are_put_in_the_order_that_the_model_demands(gateway, upstream):
    history = [{"role": "assistant", "content": "Ahoy."}, ASK, *tool_turn("functions.tide:0", ""), ASK]
    assert ask(gateway, LLAMA, messages=history, tools=[TOOL]).status_code == 200
    kinds = [kind for turn in sent(upstream)["messages"] for (kind,) in turn["content"]]
    assert kinds == ["text", "text", "text", "toolUse", "toolResult", "text", "text"]
    assert len(sent(upstream)["messages"]) == len(kinds)


def test_documents_get_legal_names_of_their_own_and_a_text(gateway, upstream):
    ask(gateway, NOVA, messages=[user(*map(file, ["tide  table.pdf", "tide table.pdf", "tide table pdf (2)", "潮"]))])
    text, *documents = sent(upstream)["messages"][0]["content"]
    names = ["tide table pdf", "tide table pdf (2)", "tide table pdf (2) (2)", "Document"]
    assert documents == [{"document": {"format": "pdf", "name": name, "source": {"bytes": PDF}}} for name in names]
    assert text == {"text": "(see attached)"}


@pytest.mark.parametrize("url", ["https://example.test/a.png", "s3://the-operators-bucket/a.png"])
def test_media_by_url_is_refused_with_nothing_sent(gateway, upstream, url):
    reply = ask(gateway, NOVA, messages=[user({"type": "image_url", "image_url": {"url": url}})])
    assert (reply.headers["x-turnout-error"], upstream.requests) == ("provider_unsupported_content_block", [])


@pytest.mark.parametrize("model", [".", ".."])
def test_a_models_name_cannot_lead_to_another_path(gateway, upstream, model):
    assert (gateway.client().post(f"a/{model}").status_code, upstream.requests) == (404, [])


def test_cache_marks_become_cache_points_where_the_model_takes_them(gateway, upstream, bedrock):
    bedrock(protocol="converse")
    result = {
        "type": "tool_result",
        "tool_use_id": "c1",
        "content": [{"type": "text", "text": "low", "cache_control": MARK}],
    }
    fields = {
        "tools": [{"name": "tide", "input_schema": TIDE.parameters, "cache_control": MARK | {"ttl": "1h"}}],
        "system": [{"type": "text", "text": "Be brief.", "cache_control": MARK}],
        "messages": [
            ASK,
            {"role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": "tide", "input": {}}]},
            user(result),
        ],
    }
    assert not adjustments(ask(gateway, CLAUDE, "messages", **fields))
    body = sent(upstream)
    assert body["toolConfig"]["tools"][1] == {"cachePoint": {"type": "default", "ttl": "1h"}}
    assert body["system"][1] == body["messages"][2]["content"][1] == POINT
    for model, points in ((NOVA, 1), (LLAMA, 0)):
        assert adjustments(ask(gateway, model, "messages", **fields)) == {"dropped cache_control"}
        assert upstream.requests[-1].body.count(b"cachePoint") == points


@both_ways
def test_a_model_that_enforces_no_schema_is_asked_in_the_prompt_and_its_fence_is_removed(gateway, upstream, stream):
    upstream.script('```json\n{"port": "A"}\n```')
    result = gateway.client().say(f"a/{NOVA}", schema=TIDE.parameters, stream=stream)
    assert json.loads(result.text) == {"port": "A"}
    assert "outputConfig" not in sent(upstream)
    assert '"required":["port"]' in sent(upstream)["system"][0]["text"]


@both_ways
def test_think_tags_and_repeated_call_ids_are_mended(gateway, upstream, bedrock, stream):
    upstream.script("<think> Low.")
    assert gateway.client().say(f"a/{QWEN}", stream=stream).text == "<think> Low."
    bedrock(quirks={"think_tags": "read"})
    calls = [Call("tide", {"port": "A"}, id="same"), Call("tide", {"port": "B"}, id="same")]
    upstream.script(Reply("<think>Look it up.</think> One moment <", calls=calls))
    result = gateway.client("messages").say(f"a/{QWEN}", tools=[TIDE], stream=stream)
    assert (result.reasoning, result.text, result.calls) == ("Look it up.", "One moment <", calls)
    assert len({each.id for each in result.calls}) == 2


def test_redacted_reasoning_goes_back_as_it_came(gateway, upstream):
    hidden = {"reasoningContent": {"redactedContent": "c2VjcmV0"}}
    upstream.script(
        Raw(whole(hidden, {"toolUse": {"toolUseId": "c1", "name": "tide", "input": {}}}, stop="tool_use")), "Low."
    )
    chat = gateway.client("responses").conversation(f"a/{CLAUDE}", tools=[TIDE], reasoning=True)
    chat.say("Tide?")
    chat.answer_tools("low")
    assert sent(upstream)["messages"][1]["content"][0] == hidden


def test_what_only_converse_can_express_is_named_and_is_no_call(gateway, upstream):
    search = {"toolUse": {"toolUseId": "s", "name": "nova_grounding", "input": {}, "type": "server_tool_use"}}
    upstream.script(Raw(whole(search, {"citationsContent": {"content": [{"text": "Low."}], "citations": [{}]}})))
    reply = ask(gateway, NOVA)
    [choice] = reply.json()["choices"]
    assert (choice["message"]["content"], choice["finish_reason"]) == ("Low.", "stop")
    assert adjustments(reply) == {"dropped citations from the reply", "dropped server_tool_use from the reply"}


def test_an_image_in_pieces_reaches_the_client_whole(gateway, upstream):
    pieces = [base64.b64encode(each).decode() for each in (PNG[:10], PNG[10:])]
    deltas = [
        event("contentBlockDelta", contentBlockIndex=0, delta={"image": {"source": {"bytes": b}}}) for b in pieces
    ]
    start = event("contentBlockStart", contentBlockIndex=0, start={"image": {"format": "png"}})
    upstream.script(Raw([start, *deltas, event("messageStop", stopReason="end_turn")]))
    [candidate] = gateway.client("gemini").post(f"a/{NOVA}").json()["candidates"]
    assert base64.b64decode(candidate["content"]["parts"][0]["inlineData"]["data"]) == PNG


@both_ways
def test_stop_reasons(gateway, upstream, stream):
    sdk = gateway.client()
    for reason, finish in (("guardrail_intervened", "filter"), ("model_context_window_exceeded", "length")):
        upstream.script(Reply("One", finish=reason))
        assert sdk.say(f"a/{NOVA}", stream=stream).finish == finish
    upstream.script(Reply(finish="malformed_tool_use"))
    assert refusal(sdk, f"a/{NOVA}", stream=stream).category == "provider_invalid_response"
    assert not gateway.holds()


def test_a_reply_is_priced_as_the_model_on_bedrock_that_was_called(gateway, upstream):
    usage = Usage(1000, 100, cache_read=2000, cache_write=400)
    upstream.script(Reply("Low.", usage=usage), Reply("Low.", usage=usage, model="claude-sonnet-4-5-20250929"))
    ask(gateway, CLAUDE)
    ask(gateway, CLAUDE, "messages")
    regional = (1000 * 3.3 + 100 * 16.5 + 2000 * 0.33 + 400 * 4.125) / 1e6
    ask(gateway, CLAUDE.replace("us.", "global."), "messages")
    assert [row.cost_usd for row in gateway.log()] == pytest.approx([regional, regional, regional / 1.1])


def test_tokens_are_counted_by_the_foundation_model(gateway, upstream):
    thinking = {"type": "enabled", "budget_tokens": 2000}
    for model in (CLAUDE, NOVA):
        reply = call(gateway, "/v1/messages/count_tokens", model=f"a/{model}", messages=[ASK], thinking=thinking)
        assert reply.json() == {"input_tokens": TOKEN_COUNT}
    assert called(upstream) == [CLAUDE.removeprefix("us."), NOVA.removeprefix("us.")]
    assert [request.protocol for request in upstream.requests] == ["bedrock-messages", "converse"]


def test_titan_embeds_one_text_a_call_and_cohere_ninety_six(gateway, upstream):
    reply = call(gateway, "/v1/embeddings", model=f"a/{TITAN}", input=["a", "b"], dimensions=256).json()
    assert ([each["index"] for each in reply["data"]], reply["usage"]["prompt_tokens"]) == ([0, 1], 2)
    assert [request.json for request in upstream.requests] == [{"inputText": text, "dimensions": 256} for text in "ab"]

    reply = call(gateway, "/v1/embeddings", model=f"a/{COHERE}", input=["a"] * 97, input_type="search_query").json()
    assert len(reply["data"]) == 97
    assert sent(upstream) == {
        "texts": ["a"],
        "input_type": "search_query",
        "truncate": "NONE",
        "embedding_types": ["float"],
    }

    refused = call(gateway, "/v1/embeddings", model=f"a/{ARN}", input="a")
    assert (refused.status_code, len(upstream.requests)) == (400, 4)
    assert "base_model" in refused.text


def test_the_model_list_has_foundation_models_and_inference_profiles(gateway, upstream):
    account = Account(Connection.objects.get(), ())

    def listing():
        return gateway.run(list_models(gateway.node.router.transport, account))

    def profile(kind):
        summary = {"type": kind, "inferenceProfileId": CLAUDE, "inferenceProfileArn": ARN}
        return Raw({"inferenceProfileSummaries": [summary]})

    upstream.models = [QWEN]
    upstream.script(profile("SYSTEM_DEFINED"), profile("APPLICATION"), Error(403, "No."), endpoint="profiles")
    assert listing().models == (ARN, QWEN, CLAUDE)
    partial = listing()
    assert (partial.models, "Some may be missing" in partial.message) == ((QWEN,), True)
    assert control_plane("https://bedrock-runtime.eu-west-1.amazonaws.com") == "https://bedrock.eu-west-1.amazonaws.com"
    assert control_plane("https://bedrock-runtime.corp.example.test") == "https://bedrock-runtime.corp.example.test"


def aws(status, kind, message):
    return Error(status, message, headers={"x-amzn-errortype": f"{kind}Exception:http://internal.amazon.com/coral/"})


FROM_MODEL = "The model returned the following errors: "
DENIED = (
    f"User: arn:aws:iam::123456789012:user/ann is not authorized to perform: bedrock:InvokeModel on resource: {ARN}"
)
SIGNATURE = "The request signature we calculated does not match the signature you provided.\nx-amz-security-token:Zm9v"
# The error, its category, and what is held: the connection, the model, or nothing.
ERRORS = [
    (aws(403, "UnrecognizedClient", "The security token included in the request is invalid."), "authentication", "a"),
    (Error(403, "The security token included in the request is expired"), "authentication", "a"),
    (aws(403, "InvalidSignature", SIGNATURE), "authentication", "a"),
    (Raw({"Message": "Authentication failed: Please make sure your API Key is valid."}, 403), "authentication", "a"),
    (aws(403, "AccessDenied", "Bearer Token has expired"), "authentication", "a"),
    (aws(403, "AccessDenied", DENIED), "authentication", "model"),
    (
        aws(403, "AccessDenied", "You don't have access to the model with the specified model ID."),
        "invalid_model",
        "model",
    ),
    (aws(400, "Validation", "The provided model identifier is invalid."), "invalid_model", "model"),
    (
        aws(400, "Validation", f"Invocation of model ID {NOVA} with on-demand throughput isn\u2019t supported."),
        "invalid_model",
        "model",
    ),
    (aws(429, "Throttling", "Too many tokens, please wait before trying again."), "rate_limit", "model"),
    (
        aws(400, "ServiceQuotaExceeded", "Your request exceeds the service quota for your account."),
        "rate_limit",
        "model",
    ),
    (Reply(fault=Fail(error=Error(429, "Too many requests, please wait before trying again."))), "rate_limit", "model"),
    (aws(429, "ModelNotReady", "Model is not ready for inference."), "model_not_loaded", ...),
    (aws(424, "ModelError", "The system encountered an unexpected error during processing."), "unavailable", ...),
    (Reply(fault=Fail(error=Error(424, "The system encountered an unexpected error."))), "unavailable", ...),
    (Reply(fault=Fail(error=Error(408, "Model has timed out in processing the request."))), "timeout", ...),
    (aws(424, "ModelError", "Model produced invalid sequence as part of ToolUse."), "invalid_response", None),
    (
        aws(400, "Validation", f"{FROM_MODEL}Input Tokens Exceeded: Number of input tokens exceeds maximum length."),
        "context_length_exceeded",
        None,
    ),
    (aws(400, "Validation", "Input is too long for requested model."), "context_length_exceeded", None),
    (
        aws(400, "Validation", f"{FROM_MODEL}The provided model identifier is invalid.: Extra inputs"),
        "invalid_request",
        None,
    ),
]


@pytest.mark.parametrize(("error", "category", "held"), ERRORS)
def test_errors_hold_only_what_they_are_about_and_name_no_account(gateway, upstream, error, category, held):
    upstream.script(error)
    found = refusal(gateway.client(), f"a/{NOVA}", stream=True)
    assert found.category.removeprefix("provider_") == category
    assert "123456789012" not in found.message
    assert "Zm9v" not in found.message
    if held is not ...:  # a server's failures are held only after several
        assert [name.replace(f"a/{NOVA}", "model") for name in gateway.holds()] == ([held] if held else [])


def lacks(name):
    return aws(400, "Validation", f"This model doesn't support the {name} field. Remove {name} and try again.")


CACHED = {"messages": [user({"type": "text", "text": "Tide?", "cache_control": MARK})]}
NO_CACHING = aws(403, "AccessDenied", "You invoked an unsupported model or your request did not allow prompt caching.")
STRICT = {
    "type": "function",
    "function": {"name": "tide", "strict": True, "parameters": TIDE.parameters | {"additionalProperties": False}},
}
FAILED_CALL = [
    ASK,
    {"role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": "tide", "input": {}}]},
    user({"type": "tool_result", "tool_use_id": "c1", "content": "No such port.", "is_error": True}),
]
# The model, the client, its fields, the rejection, what is then no longer sent, and what is.
REPAIRS = [
    (QWEN, "chat", {"stop": ["END"], "top_p": 0.5}, lacks("stopSequences"), "stopSequences", "topP"),
    (QWEN, "chat", {"response_format": SCHEMA}, lacks("outputConfig"), "outputConfig", "must match this JSON schema"),
    (
        CLAUDE,
        "chat",
        {"response_format": SCHEMA},
        Error(400, f"{FROM_MODEL}output_config.format: Extra inputs are not permitted"),
        "outputConfig",
        "must match this JSON schema",
    ),
    (QWEN, "chat", {"tools": [STRICT]}, lacks("strict"), "strict", "toolSpec"),
    (
        QWEN,
        "messages",
        {"messages": FAILED_CALL, "tools": [{"name": "tide", "input_schema": TIDE.parameters}]},
        lacks("status"),
        "status",
        "No such port.",
    ),
    (CLAUDE, "chat", CACHED, NO_CACHING, "cachePoint", "Tide?"),
    (CLAUDE, "messages", CACHED, NO_CACHING, "cache_control", "Tide?"),
    (
        NOVA,
        "chat",
        CACHED,
        Error(
            400,
            f"{FROM_MODEL}Malformed input request: #/messages/0/content/0: extraneous key [cachePoint] is not "
            "permitted",
        ),
        "cachePoint",
        "Tide?",
    ),
    (
        NOVA,
        "chat",
        {"reasoning_effort": "low"},
        Error(
            400,
            f"{FROM_MODEL}Malformed input request: #: extraneous key [reasoningConfig] is not permitted, please "
            "reformat your input and try again.",
        ),
        "reasoningConfig",
        "Tide",
    ),
    (
        CLAUDE,
        "chat",
        {},
        Error(
            400,
            "The maximum tokens you requested exceeds the model limit of 8192. Try again with a maximum tokens "
            "value that is lower than 8192.",
        ),
        "32000",
        '"maxTokens":819',
    ),
    (
        CLAUDE,
        "chat",
        {"temperature": 0.5, "top_p": 0.5},
        Error(
            400, f"{FROM_MODEL}`temperature` and `top_p` cannot both be specified for this model. Please use only one."
        ),
        "topP",
        "temperature",
    ),
    (
        CLAUDE,
        "chat",
        {"reasoning_effort": "high"},
        Error(
            400,
            f'{FROM_MODEL}"thinking.type.enabled" is not supported for this model. Use "thinking.type.adaptive" '
            'and "output_config.effort" to control thinking behavior.',
        ),
        "budget_tokens",
        '"effort":"high"',
    ),
    (
        QWEN,
        "chat",
        {"messages": [ASK, *tool_turn("c1"), ASK], "tools": [TOOL]},
        Error(
            400, "messages.2.content: Conversation blocks and tool result blocks cannot be provided in the same turn."
        ),
        '}},{"text"',
        "OK.",
    ),
    (
        QWEN,
        "chat",
        {"messages": [{"role": "system", "content": "Be brief."}, ASK]},
        Error(
            400,
            "This model doesn't support system messages. Try again without a system message or use a model that "
            "supports system messages.",
        ),
        '"system"',
        "Be brief.",
    ),
]


@pytest.mark.parametrize(("model", "client", "fields", "rejection", "gone", "kept"), REPAIRS)
def test_a_rejection_is_repaired_at_the_first_try(gateway, upstream, model, client, fields, rejection, gone, kept):
    upstream.script(rejection, '{"port": "A"}')
    reply = ask(gateway, model, client, **fields)
    before, after = (request.body.decode() for request in upstream.requests)
    assert (reply.status_code, gone in before, gone in after, kept in after) == (200, True, False, True)
    assert adjustments(reply)
    assert not gateway.holds()


def test_betas_that_one_model_refuses_are_dropped(gateway, upstream):
    upstream.script(Error(400, "invalid beta flag"), "Low.")
    body, dropped = {"model": f"a/{CLAUDE}", "max_tokens": 9, "messages": [ASK]}, {"dropped anthropic_beta"}
    for beta, attempts, noted in (
        ("effort-2025-11-24", "2", dropped),
        ("effort-2025-11-24", "1", dropped),
        ("context-1m-2025-08-07", "1", set()),
    ):
        reply = call(gateway, "/v1/messages", {"anthropic-beta": beta}, **body)
        assert (reply.status_code, reply.headers["x-turnout-attempts"], adjustments(reply)) == (200, attempts, noted)


VIDEO = {"type": "file", "file": {"file_data": "data:video/mp4;base64,AAAA"}}


@pytest.mark.parametrize(
    ("fields", "rejection"),
    [
        (
            {"messages": [user(VIDEO)]},
            Error(400, "This model doesn't support the `video` content block that you provided."),
        ),
        ({"messages": [user(file("a"))]}, Error(400, "messages.0.content.1.document: Extra inputs are not permitted")),
        ({"messages": [user(file("a"))]}, Error(400, "messages.0.content.1.document.source.bytes is not supported")),
        ({"tools": [TOOL], "tool_choice": "required"}, lacks("toolConfig.toolChoice.any")),
        (
            {"tools": [TOOL], "messages": [ASK, *tool_turn("c1")]},
            Error(400, "extraneous key [toolResult] is not permitted"),
        ),
        ({"tools": [TOOL], "messages": [ASK, *tool_turn("c1")]}, lacks("toolUseId")),
    ],
)
def test_no_repair_takes_away_what_was_asked(gateway, upstream, fields, rejection):
    upstream.script(rejection, "Low.")
    assert ask(gateway, QWEN, **fields).status_code == 400
    assert len(upstream.requests) == 1
