"""The classifier, against the shapes and wordings that providers are known to use."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from providers.failures.classify import Source, classify, classify_body
from providers.wire.quirks import Quirks

SOURCE = Source("https://example.test/v1/chat/completions", Quirks(), ("made-up-credential",))


def error(message="", **fields):
    return {"error": {"message": message, **fields}}


def gemini(code, status, message, *details):
    return error(message, code=code, status=status, details=list(details))


QUOTA = "You exceeded your current quota, please check your plan and billing details"
CASES = [
    (401, error("Incorrect API key provided", type="invalid_request_error", code="invalid_api_key"), "ACCOUNT"),
    (400, gemini(400, "INVALID_ARGUMENT", "No.", {"reason": "API_KEY_INVALID"}), "ACCOUNT"),
    (400, {"code": "invalid-argument", "error": "Incorrect API key provided."}, "ACCOUNT"),
    (401, {"detail": "Invalid API Key"}, "ACCOUNT"),
    (429, error(QUOTA, type="insufficient_quota"), "ACCOUNT"),
    (429, gemini(429, "RESOURCE_EXHAUSTED", QUOTA), "RATE_LIMIT"),
    (429, [gemini(429, "RESOURCE_EXHAUSTED", "Your prepayment credits are depleted.")], "ACCOUNT"),
    (400, error("Your credit balance is too low to access the Anthropic API"), "ACCOUNT"),
    (429, error("No.", type="rate_limit_error", details={"error_code": "enforced_spend_limit_reached"}), "ACCOUNT"),
    (403, {"error": "Your team x has either used all available credits or reached its spending limit"}, "ACCOUNT"),
    (400, error(code="blocked_api_access"), "ACCOUNT"),
    (402, error("This request requires more credits, or fewer max_tokens."), "REQUEST"),
    (413, error("Request too large for model `m` on tokens per minute (TPM)", code="rate_limit_exceeded"), "REQUEST"),
    (400, error("prompt is too long: 9 tokens > 8 maximum"), "CONTEXT"),
    (400, error("The input token count (9) exceeds the maximum number of tokens allowed (8)."), "CONTEXT"),
    (
        400,
        {"object": "error", "message": "Prompt contains 9 tokens, too large for model with 8 maximum context length"},
        "CONTEXT",
    ),
    (400, {"error": "This model's maximum prompt length is 8 but the request contains 9 tokens."}, "CONTEXT"),
    (400, error("Please reduce the length of the messages or completion"), "CONTEXT"),
    (400, error("The prompt is longer than the maximum model length of 8."), "CONTEXT"),
    (500, error("Context size has been exceeded.", type="server_error"), "CONTEXT"),
    (
        400,
        error("Invalid 'messages[1].tool_calls[0].id': string too long. Expected a string with maximum length 40"),
        "REQUEST",
    ),
    (500, error("Error: Jinja Exception: Unexpected role 'system' after role 'assistant'"), "REQUEST"),
    (500, error("tools param requires --jinja flag"), "REQUEST"),
    (422, {"message": {"detail": [{"type": "extra_forbidden", "msg": "Extra inputs are not permitted"}]}}, "REQUEST"),
    (400, error("Filtered.", innererror={"code": "ResponsibleAIPolicyViolation"}), "POLICY"),
    (403, error("Model x requires moderation. Your input was flagged for violence.", code=403), "POLICY"),
    (400, error("The requested model 'x' does not exist.", code="model_not_found"), "NO_MODEL"),
    (400, error("model 'nope' not found"), "NO_MODEL"),
    (404, error("No.", code="DeploymentNotFound"), "NO_MODEL"),
    (400, error("Tool call validation failed", code="tool_use_failed"), "CHANCE"),
    (529, error("Overloaded", type="overloaded_error"), "SERVER"),
    (498, error(code="capacity_exceeded"), "SERVER"),
    (503, error("Loading model", type="unavailable_error"), "SERVER"),
    (408, error("Timed out"), "TIMEOUT"),
    (404, error("No endpoints available matching your guardrail restrictions and data policy."), "REQUEST"),
    (404, error("No endpoints found that can handle the requested parameters."), "REQUEST"),
    (500, error("All non-assistant messages must contain 'content'"), "REQUEST"),
    (503, error("The safety system is temporarily unavailable"), "SERVER"),
    (403, error("Your account has been suspended for violating our usage policies"), "ACCOUNT"),
    (403, error("Provider returned error", metadata={"provider_name": "One of many"}), "NO_MODEL"),
    (200, {"type": "error", "error": {"type": "rate_limit_error", "message": "Slow down."}}, "RATE_LIMIT"),
    (200, {"type": "error", "code": "context_length_exceeded", "message": "Too much."}, "CONTEXT"),
    (200, error("Provider returned error", code=429), "RATE_LIMIT"),
    (200, error("Bad.", type="invalid_request_error"), "REQUEST"),
    (200, error("Something."), "SERVER"),
]


@pytest.mark.parametrize(("status", "body", "blame"), CASES)
def test_wording_decides_before_status(status, body, blame):
    assert classify_body(status, {}, json.dumps(body).encode(), SOURCE).blame.name == blame


@pytest.mark.parametrize(
    ("headers", "body", "wait"),
    [
        ({"retry-after": "1", "retry-after-ms": "0"}, error(), 1),
        ({"retry-after-ms": "1500"}, error(), 1.5),
        ({"retry-after": "nan"}, error(), None),
        ({"retry-after": "0"}, error(), 0.25),
        ({}, error("Please retry after 500 milliseconds."), 0.5),
        ({}, error("Try again in 1 minute 30 seconds."), 90),
        ({}, error("Try again in 3 months."), 86_400),
        ({}, error("Usage limit reached. Try again in 4 days 20 hours 9 minutes."), 86_400),
        ({}, error("Try again in 1 hour, 2 minutes and 3 seconds."), 3723),
        ({}, error("Please wait 40 seconds before retrying."), 40),
        ({}, error("The quota resets in an hour."), 3600),
        ({}, error("Please wait a moment."), None),
        ({"retry-after": "-5"}, error(), None),
        ({}, gemini(429, "RESOURCE_EXHAUSTED", QUOTA, {"retryDelay": "48s"}), 48),
        ({}, error("Rate limit reached. Please try again in 2m59.5s."), 179.5),
        ({"x-ratelimit-remaining-tokens": "0", "x-ratelimit-reset-tokens": "6m0s"}, error(), 360),
        ({"x-ratelimit-remaining-tokens": "9", "x-ratelimit-reset-tokens": "6m0s"}, error(), None),
    ],
)
def test_the_stated_wait_is_found_wherever_it_is(headers, body, wait):
    assert classify(429, headers, body, SOURCE).wait == wait


def test_a_402_that_says_when_to_return_is_a_rate_limit():
    assert classify(402, {"retry-after": "5"}, error("In-flight budget."), SOURCE).blame.name == "RATE_LIMIT"


@pytest.mark.parametrize("body", [b"<html>Not here</html>", b"404 page not found", b""])
def test_a_wrong_address_shows_the_url_that_was_called(body):
    assert SOURCE.url in classify_body(404, {}, body, SOURCE).message


@pytest.mark.parametrize(
    "secret",
    ["made-up-credential", "sk-proj-****abcd", "org-Ab12Cd34Ef56", "org_01hx2abcdefgh", "user_2abcdefghijklmnop7"],
)
def test_credentials_and_account_ids_are_removed(secret):
    assert classify(400, {}, error(f"Refused for {secret} today"), SOURCE).message == "Refused for [redacted] today"


FIELDS = st.sampled_from(["error", "message", "code", "type", "details", "metadata", "raw", "retryDelay", "status"])
ANY_JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=20),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(FIELDS, inner, max_size=3),
    max_leaves=12,
)


@given(st.sampled_from([200, 302, 400, 429, 500]), ANY_JSON, st.text(max_size=30))
def test_any_body_gives_a_failure_with_words(status, body, retry_after):
    assert classify(status, {"retry-after": retry_after}, body, SOURCE).message
