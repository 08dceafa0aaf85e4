import pytest

from evidence.probes import reports
from tests.probes.helpers import KEY, connect, run_on
from tests.support.upstream import Cut, EndEarly, Error, Fail, Garble, Raw, Reply, Reset, Silence, Stall, Usage

pytestmark = pytest.mark.django_db

ALTERNATE = "Conversation roles must alternate user/assistant/user/assistant/..."
CASES = {
    "an answer": (Reply("Hello."), "accepted", "stop"),
    "an answer cut at the limit": (Reply(reasoning="Hmm", finish="length"), "accepted", "length"),
    "a finish reason and no text": (Reply(), "accepted", "stop"),
    "a whole answer": (Reply("Hello.", stream=False), "accepted", "stop"),
    "a role error as 400": (Error(400, ALTERNATE), "role_rejected", ""),
    "a role error as 500": (Error(500, "Unexpected role 'system' after role 'user'"), "role_rejected", ""),
    "a role error as plain text": (Raw("System role not supported", 422), "role_rejected", ""),
    "a role error in the stream": (Reply("a", fault=Fail(error=Error(500, ALTERNATE))), "role_rejected", "error"),
    "a template's own words": (Error(500, "Error: Jinja Exception: One system turn!"), "role_rejected", ""),
    "401": (Error(401), "auth_rejected", ""),
    "403": (Error(403), "auth_rejected", ""),
    "403 for the model": (Error(403, "You may not use this model."), "auth_rejected", ""),
    "429": (Error(429), "rate_limited", ""),
    "only [DONE]": (Raw(["data: [DONE]\n\n"]), "empty", "done"),
    "only a role": (Reply("a", fault=EndEarly()), "empty", "eof"),
    "no body": (Raw(""), "empty", "eof"),
    "no answer": (Silence(), "timeout", ""),
    "a stall": (Reply("a b", fault=Stall(after=1)), "timeout", "timeout"),
    "500": (Error(500), "endpoint_error", ""),
    "408": (Error(408), "endpoint_error", ""),
    "another 400": (Error(400, "temperature must be 1"), "endpoint_error", ""),
    "no credit": (Error(429, code="insufficient_quota"), "endpoint_error", ""),
    "a redirect": (Raw("", 307, headers={"location": "/v1/chat/completions"}), "endpoint_error", ""),
    "a reset": (Reset(), "endpoint_error", ""),
    "a cut before any text": (Reply("a", fault=Cut()), "endpoint_error", "error"),
    "text and no terminal": (Reply("a b", fault=EndEarly(after=1)), "endpoint_error", "eof"),
    "a garbled event": (Reply("a", fault=Garble()), "endpoint_error", "error"),
    "a web page": (Raw("<html></html>"), "endpoint_error", "error"),
}


@pytest.mark.parametrize(("answer", "outcome", "stream_end"), CASES.values(), ids=CASES)
def test_outcome(upstream, settings, answer, outcome, stream_end):
    if outcome == "timeout":
        settings.PROBE_TIMEOUT_SECONDS = 0.5
    connect(upstream)
    upstream.script(answer, "The other seven.")
    row = run_on().results.first()
    assert (row.outcome, row.stream_end, row.requests) == (outcome, stream_end, 1)
    assert len(upstream.requests) == 8


def test_markers_count_only_if_all_came_back_in_the_text(upstream):
    connect(upstream)
    upstream.script(
        Reply(["PROBE-CON", "TROL-OK"]), Reply("No.", reasoning="PROBE-CONTROL-OK"), "PROBE-SYSTEM-A-OK", Error(500)
    )
    assert [row.markers_ok for row in run_on().results.all()[:4]] == [True, False, False, None]


def test_tokens_include_cached_ones_and_are_unknown_if_not_reported(upstream):
    connect(upstream)
    upstream.script(Reply("a", usage=Usage(input=3, cache_read=40, output=5)), Reply("a", usage=None))
    assert list(run_on().results.values_list("input_tokens", "output_tokens")[:2]) == [(43, 5), (None, None)]


def test_no_secret_account_id_or_body_is_kept(upstream):
    private = f"{KEY} hidden-header acme-corp hidden-body"
    connection = connect(upstream, api_key=KEY, base_url=f"{upstream.url}/v4/accounts/acme-corp/ai/v1?t=hidden-query")
    connection.store_headers({"x-team": "hidden-header"})
    connection.save()
    upstream.script(
        Reply(private, finish=private, model=private),
        Error(401, private, code=private),
        Error(400, f"{ALTERNATE} {private}"),
        Raw(private, 502),
        Reply("a", fault=Fail(error=Error(500, private))),
        Reset(),
    )
    run = run_on()
    rows = run.results.all()
    kept = f"{list(rows.values())} {vars(run)} {reports.json_lines(rows)} {reports.markdown(rows)}".lower()
    assert [word for word in (KEY, "hidden", "acme", "bearer", "127.0.0.1", "alternate") if word in kept] == []
    assert {row.api_path for row in rows} == {"/v4/accounts/{id}/ai/v1/chat/completions"}
