"""How many bad tool calls reach a client, when three hosts of one model differ in how often they make one."""

import random

from tests.bench import report
from tests.bench.turnout import PLAIN_KEY, connection, installation
from tests.support.clients import TIDE, Client
from tests.support.upstream import Call, Reply, Upstream

REQUESTS = 2000
BAD_RATES = {"worst": 0.3, "middling": 0.1, "best": 0.02}  # in the order listed
_GOOD = Call("tide", {"port": "A"})
_BAD = (Call("tide", '{"port": A'), Call("tides", {"port": "A"}), Call("tide", {"port": 7}))
_TOOLS = [{"type": "function", "function": {"name": TIDE.name, "parameters": TIDE.parameters}}]
_RELIABLE = {"strategy": "most_reliable"}
# Each row's combo settings, and whether all its requests are one conversation.
_ROWS = {
    "`priority`": ({}, False),
    "`round_robin`": ({"strategy": "round_robin"}, False),
    "`most_reliable`": (_RELIABLE, False),
    "`most_reliable`, in one conversation": (_RELIABLE, True),
    "`priority`, with validation": ({"validate_tool_calls": True}, False),
    "`most_reliable`, with validation": (_RELIABLE | {"validate_tool_calls": True}, False),
}


def suite(run):
    count, chance = int(run.scaled(REQUESTS)), random.Random(run.seed)
    report.heading(f"Bad tool calls, in {count:,} requests to hosts that make 30%, 10% and 2% of them")

    def answer(request):
        return Reply(calls=[chance.choice(_BAD) if chance.random() < BAD_RATES[request.model] else _GOOD])

    with Upstream() as hosts, installation() as installed:
        hosts.script(answer)
        with installed.serve(_config(hosts)) as server:
            client = Client("chat", server.url, PLAIN_KEY)
            rows = [_row(client, hosts, number, label, count) for number, label in enumerate(_ROWS)]
    report.table(
        ["Combo", "Bad calls delivered (%)", "Errors (%)", "Attempts per request", "To the best host (%)"], rows
    )


def _config(hosts):
    """Each row has connections of its own, so that it starts with no evidence."""
    url = hosts.base_url("chat").removesuffix("/v1")
    return {
        "connections": [connection(f"c{number}", "chat", url, BAD_RATES) for number in range(len(_ROWS))],
        "combos": [
            {"name": f"row{number}", "targets": [f"c{number}/{host}" for host in BAD_RATES], **settings}
            for number, (settings, _) in enumerate(_ROWS.values())
        ],
        "keys": [{"name": "plain", "secret": PLAIN_KEY}],
    }


def _row(client, hosts, number, label, count):
    report.progress(label)
    (_, is_one_conversation), before, bad, errors = _ROWS[label], len(hosts.requests), 0, 0
    for at in range(count):
        reply = client.post(f"row{number}", "Tide at A?" if is_one_conversation else f"Tide {at}?", tools=_TOOLS)
        if reply.status_code != 200:
            errors += 1
        else:
            [call] = reply.json()["choices"][0]["message"]["tool_calls"]
            bad += call["function"] != {"name": _GOOD.name, "arguments": _GOOD.json}
    called = [request.model for request in hosts.requests[before:]]
    return [
        label,
        100 * bad / count,
        100 * errors / count,
        len(called) / count,
        100 * called.count("best") / len(called),
    ]
