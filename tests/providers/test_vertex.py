"""What is particular to Vertex AI. The scenario table and the fault tests run on it too."""

import pytest

from providers.catalog import CATALOG
from providers.urls import api_root
from tests.protocols.helpers import ASK, adjustments, post, sent, tool_turn
from tests.routing.helpers import refusal
from tests.support.clients import http_client
from tests.support.gateway import KEY
from tests.support.upstream import TOKEN_COUNT, Raw

ROOT = "/v1/projects/acme/locations/global"


@pytest.fixture
def vertex(gateway, cloud):
    gateway.configure(connections=[cloud.connection("a", "service_account")])
    return cloud


def call(gateway, path, headers=(), **body):
    return http_client().post(gateway.url + path, json=body, headers={"x-api-key": KEY, **dict(headers)})


@pytest.mark.parametrize(
    ("region", "base_url", "origin"),
    [
        ("global", "", "https://aiplatform.googleapis.com"),
        ("europe-west4", "", "https://europe-west4-aiplatform.googleapis.com"),
        ("eu", "", "https://aiplatform.eu.rep.googleapis.com"),
        ("global", "https://proxy.example/vertex/v1/", "https://proxy.example/vertex"),
        ("global", f"https://proxy.example{ROOT}/publishers/google/models/m:predict", "https://proxy.example"),
    ],
)
def test_the_address_follows_the_region(region, base_url, origin):
    root = api_root(CATALOG["vertex"], "gemini", base_url, region, "acme")
    assert root == f"{origin}/v1/projects/acme/locations/{region}"


def test_each_model_goes_to_its_publisher_whatever_the_client_speaks(gateway, vertex, sdk):
    paths = {
        "gemini-3-pro": "/publishers/google/models/gemini-3-pro:generateContent",
        "google/gemini-3-pro": "/publishers/google/models/gemini-3-pro:generateContent",
        "projects/1/locations/global/publishers/google/models/m": "/publishers/google/models/m:generateContent",
        "claude-opus-4-5@20251101": "/publishers/anthropic/models/claude-opus-4-5@20251101:rawPredict",
    }
    for model, path in paths.items():
        sdk.say(f"a/{model}")
        assert vertex.requests[-1].raw_path == ROOT + path


def test_a_models_name_cannot_lead_to_another_endpoint(gateway, vertex):
    gateway.client().post("a/../../../datasets/x:export?")
    assert vertex.requests[0].raw_path.rpartition("/")[0] == f"{ROOT}/publishers/google/models"


def test_a_messages_request_is_forwarded_with_the_betas_that_vertex_knows(gateway, vertex):
    vertex.enforce(None)
    body = {"max_tokens": 9, "messages": [ASK], "invented_next_month": {"a": 1}}
    betas = {"anthropic-beta": "prompt-caching-scope-2026-01-05,context-1m-2025-08-07"}
    reply = call(gateway, "/v1/messages", betas, model="a/claude-x", **body)
    assert sent(vertex) == body | {"anthropic_version": "vertex-2023-10-16"}
    own = {name: value for name, value in vertex.requests[0].headers.items() if name.startswith("anthropic")}
    assert own == {"anthropic-beta": "context-1m-2025-08-07"}
    assert adjustments(reply) == {"dropped beta prompt-caching-scope-2026-01-05"}


def test_a_turn_with_no_role_gets_one(gateway, vertex):
    assert post(gateway, "gemini", contents=[{"parts": [{"text": "Hi"}]}]).status_code == 200


@pytest.mark.parametrize(("model", "has_ids"), [("gemini-2.5-pro", False), ("gemini-3.5-flash", True)])
def test_only_newer_models_get_call_ids(gateway, vertex, model, has_ids):
    assert post(gateway, "chat", model=f"a/{model}", messages=[ASK, *tool_turn("call_1")]).status_code == 200
    assert vertex.requests[0].body.count(b"call_1") == 2 * has_ids


@pytest.mark.parametrize("model", ["gemini-3-pro", "claude-x"])
def test_tokens_are_counted(gateway, vertex, model):
    reply = call(gateway, "/v1/messages/count_tokens", model=f"a/{model}", system="Be brief.", messages=[ASK])
    assert reply.json() == {"input_tokens": TOKEN_COUNT}
    assert b"Be brief." in vertex.requests[0].body
    reply = call(gateway, f"/v1beta/models/a/{model}:countTokens", contents=[{"parts": [{"text": "Hi"}]}])
    assert reply.json()["totalTokens"] == TOKEN_COUNT


@pytest.mark.parametrize(
    ("model", "calls", "method"),
    [
        ("text-embedding-005", 3, "predict"),
        ("gemini-embedding-001", 21, "predict"),
        ("gemini-embedding-2", 21, "embedContent"),
    ],
)
def test_embeddings_keep_their_order_and_are_never_truncated(gateway, vertex, model, calls, method):
    texts = ["x" * length for length in range(1, 22)]
    reply = call(gateway, "/v1/embeddings", model=f"a/{model}", input=texts, dimensions=2).json()
    assert [item["embedding"][0] for item in reply["data"]] == list(map(len, texts))
    assert reply["usage"]["prompt_tokens"] == 3 * len(texts)
    assert [request.path.rpartition(":")[2] for request in vertex.requests] == [method] * calls
    assert {"autoTruncate": False, "outputDimensionality": 2} in sent(vertex).values()


@pytest.mark.parametrize("model", ["text-embedding-005", "gemini-embedding-2"])
def test_the_task_of_an_embedding_is_passed_on(gateway, vertex, model):
    reply = call(gateway, "/v1/embeddings", model=f"a/{model}", input="x", task_type="RETRIEVAL_QUERY")
    assert (adjustments(reply), b"RETRIEVAL_QUERY" in vertex.requests[0].body) == (set(), True)


@pytest.mark.parametrize("answer", [{}, {"predictions": []}, {"predictions": [{"embeddings": {"values": ["a"]}}]}])
def test_a_reply_without_the_vectors_is_a_failure(gateway, vertex, answer):
    vertex.script(Raw(answer), endpoint="embeddings")
    assert call(gateway, "/v1/embeddings", model="a/text-embedding-005", input="x").status_code == 502


def test_a_users_quota_project_is_named(gateway, cloud):
    gateway.configure(connections=[cloud.connection("a", "authorized_user")])
    gateway.client().say("a/m")
    assert cloud.requests[0].headers["x-goog-user-project"] == "billed"


def test_both_publishers_models_are_priced(gateway, vertex):
    for model in ("gemini-2.5-flash", "claude-sonnet-4-5@20250929"):
        gateway.client().say(f"a/{model}")
    assert all(row.cost_usd for row in gateway.log())


MODEL = "projects/acme/locations/global/publishers/google/models/m"


@pytest.mark.parametrize(
    ("status", "message", "held"),
    [
        (403, "Vertex AI API has not been used in project acme before or it is disabled. Enable it.", "a"),
        (403, "This API method requires billing to be enabled. Please enable billing on project #acme.", "a"),
        (403, "Permission denied on resource project acme.", "a"),
        (403, f"Permission 'aiplatform.endpoints.predict' denied on resource '//aiplatform/{MODEL}'.", "a/m"),
        (404, f"Publisher Model `{MODEL}` was not found or your project does not have access to it.", "a/m"),
        (400, f"Publisher Model `{MODEL}` is not servable in region global.", "a/m"),
        (429, "Resource exhausted. Please try again later.", "a/m"),
    ],
)
def test_an_error_holds_what_it_is_about(gateway, vertex, status, message, held):
    vertex.script(Raw({"error": {"code": status, "message": message}}, status))
    assert message[:15] in refusal(gateway.client(), "a/m").message
    assert list(gateway.holds()) == [held]


def test_a_prompt_that_is_too_long_is_known_by_its_wording(gateway, vertex):
    words = "Unable to submit request because the input token count is 40000 but model only supports up to 32768."
    vertex.script(Raw({"error": {"code": 400, "message": words}}, 400))
    assert "context_length" in gateway.client().post("a/m").headers["x-turnout-error"]
