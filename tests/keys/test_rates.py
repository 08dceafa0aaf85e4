import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.limits.window import Window
from tests.keys.helpers import ask, burst, configure, costing, statuses
from tests.support.clients import ClientError, http_client


def test_a_refusal_states_the_true_wait_and_uses_up_nothing(nodes, upstream, clock):
    configure(nodes, upstream, requests_per_minute=2)
    assert ask(nodes[0]).status_code == 200
    clock.advance(20)
    assert statuses(nodes, 4) == [200, 429, 429, 429]
    refused = ask(nodes[-1])
    assert (refused.headers["x-turnout-error"], refused.headers["retry-after"]) == ("rate_limit_exceeded", "40")
    clock.advance(39)
    assert statuses(nodes, 2) == [429, 429]
    clock.advance(1)
    assert statuses(nodes, 2) == [200, 429]
    assert len(upstream.requests) == 3


def test_the_turn_of_a_minute_allows_no_second_burst(nodes, upstream, clock):
    configure(nodes, upstream, requests_per_minute=3)
    clock.advance(59)
    with burst(nodes, upstream, 8, cents=1) as refused:
        assert len(refused) == 5
    clock.advance(2)
    assert statuses(nodes, 2) == [429, 429]


def test_an_sdk_sees_a_rate_limit_before_a_stream_begins(single, upstream):
    configure(single, upstream, requests_per_minute=1)
    sdk = single[0].client()
    sdk.say("smart")
    with pytest.raises(ClientError) as caught:
        sdk.say("smart", stream=True)
    assert (caught.value.status, caught.value.category) == (429, "rate_limit_exceeded")


def test_tokens_are_reserved_while_a_request_runs(nodes, upstream):
    configure(nodes, upstream, tokens_per_minute=1000)
    with burst(nodes, upstream, 6, cents=500) as refused:
        assert [each.status_code for each in refused] == [429] * 4


def test_a_reservation_gives_way_to_what_was_used(nodes, upstream, clock):
    configure(nodes, upstream, tokens_per_minute=1000)
    upstream.script(costing(5), costing(5), costing(5), costing(2000))
    assert statuses(nodes, 5, max_tokens=900) == [200, 200, 200, 200, 429]
    clock.advance(int(ask(nodes[0]).headers["retry-after"]))
    assert ask(nodes[0]).status_code == 200


def test_a_request_larger_than_the_allowance_gets_a_minute_to_itself(nodes, upstream, clock):
    configure(nodes, upstream, tokens_per_minute=100)
    assert statuses(nodes, 1) == [200]
    refused = ask(nodes[-1], text="tide " * 500)
    assert refused.status_code == 429
    clock.advance(int(refused.headers["retry-after"]))
    assert ask(nodes[-1], text="tide " * 500).status_code == 200


def test_a_token_count_is_a_request_but_uses_no_tokens_or_budget(nodes, upstream):
    configure(nodes, upstream, requests_per_minute=2, tokens_per_minute=1, budget_usd=0)
    request = nodes[0].client("messages").request("smart")
    request["url"] += "/count_tokens"
    assert [http_client().post(**request).status_code for _ in range(3)] == [200, 200, 429]


@given(st.lists(st.tuples(st.floats(0, 40), st.integers(1, 10)), max_size=40))
def test_a_window_never_exceeds_its_limit_and_its_wait_is_exact(arrivals):
    window, now, admitted = Window(), 1000.0, []
    for pause, amount in arrivals:
        now += pause
        if wait := window.wait_for(amount, 10, now):
            assert wait <= 60
            assert window.wait_for(amount, 10, max(now + wait - 0.01, now))
            now += wait + 1e-6
            assert not window.wait_for(amount, 10, now)
        window.add(int(now), amount)
        admitted.append((now, amount))
        assert sum(amount for at, amount in admitted if at > now - 59) <= 10
