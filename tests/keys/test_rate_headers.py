"""The `x-ratelimit-*` headers count what every node has admitted."""

from tests.keys.helpers import ask, configure


def test_the_requests_that_remain_are_those_of_all_nodes(nodes, upstream):
    configure(nodes, upstream, requests_per_minute=3)
    replies = [ask(nodes[turn % len(nodes)]) for turn in range(4)]
    told = [(reply.status_code, reply.headers["x-ratelimit-remaining-requests"]) for reply in replies]
    assert told == [(200, "2"), (200, "1"), (200, "0"), (429, "0")]
