"""Checks the logged cost of recorded replies against the provider's stated cost, or else against genai-prices.

    python -m tests.keys.recorded_costs ../shared/replay

Each reply goes through a real gateway. What it should cost is worked out from the recording, with none of our code.
"""

import base64
import gzip
import json
import math
import re
import sqlite3
import sys
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path

from botocore.eventstream import EventStreamBuffer
from genai_prices import extract_usage
from genai_prices.data_snapshot import get_snapshot

from tests.support.clients import Client
from tests.support.process import GatewayProcess
from tests.support.upstream import Raw, Upstream

KEY = "tk-made-up-for-costs-0123456789"
HOSTS = {  # our catalog's provider, and genai-prices' own
    "api.openai.com": ("openai", "openai"),
    "api.anthropic.com": ("anthropic", "anthropic"),
    "googleapis.com": ("gemini", "google"),
    "azure.com": ("azure-openai", "azure"),
    "api.mistral.ai": ("mistral", "mistral"),
    "api.cerebras.ai": ("cerebras", "cerebras"),
    "api.groq.com": ("groq", "groq"),
    "api.deepseek.com": ("deepseek", "deepseek"),
    "openrouter.ai": ("openrouter", "openrouter"),
    "api.z.ai": ("zai", "zai"),
    "api.perplexity.ai": ("perplexity", "perplexity"),
    "api.x.ai": ("xai", "x-ai"),
}
NOT_IN_CATALOG = {("gemini", "chat")}


def whole_reply(recording):
    """The reply's top-level fields, each with the last value that a stream gave it."""
    try:
        events = json.loads(recording["body"])
    except ValueError:
        events = map(json.loads, re.findall(r"^data: ?(\{.*)$", recording["body"], re.MULTILINE))
    if isinstance(events, dict):
        return events
    whole = {}
    for event in events:
        event = event.get("response") or event.get("message") or event
        if usage := event.get("usage") or (event.get("x_groq") or {}).get("usage"):
            event["usage"] = whole.get("usage", {}) | {name: n for name, n in usage.items() if n is not None}
        whole |= {name: value for name, value in event.items() if value}
    return whole


def stated_cost(usage):
    if "cost_in_usd_ticks" in usage:
        return usage["cost_in_usd_ticks"] / 1e10
    if isinstance(cost := usage.get("cost"), dict):
        return cost["total_cost"]
    return cost + usage["cost_details"]["upstream_inference_cost"] if usage.get("is_byok") else cost


def listed_cost(reply, provider, protocol):
    usage = reply.get("usage") or reply.get("usageMetadata") or {}
    flavors = {each.api_flavor for each in get_snapshot().find_provider(None, provider, None).extractors or ()}
    tier = reply.get("service_tier") or usage.get("service_tier") or usage.get("serviceTier")
    tier = tier or usage.get("trafficType", "").removeprefix("ON_DEMAND_").lower()
    context = {name: value for name, value in [("service_tier", tier), ("speed", usage.get("speed"))] if value}
    extracted = extract_usage(reply, provider_id=provider, api_flavor=protocol if protocol in flavors else "default")
    return float(extracted.calc_price(price_context=context).total_price)


def expected_cost(reply, provider, protocol):
    """The source of the figure, and the figure."""
    usage = reply.get("usage") or {}
    if (stated := stated_cost(usage)) is not None:
        return "stated", stated
    if (provider, protocol) == ("google", "chat"):
        # Google bills thinking as output. Here only the total includes it, and genai-prices does not read that.
        usage["completion_tokens"] = usage["total_tokens"] - usage["prompt_tokens"]
        return "listed, with thinking taken from the total", listed_cost(reply, provider, protocol)
    total = listed_cost(reply, provider, protocol)
    # genai-prices reads only the totals, which leave these out. So it is asked about each of them too.
    steps = [step for step in usage.get("iterations") or () if step["type"] != "message"]
    total += sum(
        listed_cost({"model": s.get("model") or reply["model"], "usage": s}, provider, protocol) for s in steps
    )
    return "listed, with further steps" if steps else "listed", total


def cases(folder, counts):
    with gzip.open(folder / "recordings.jsonl.gz", "rt") as file:
        for recording in map(json.loads, file):
            ours, theirs = next((ids for host, ids in HOSTS.items() if recording["host"].endswith(host)), (None, None))
            if recording["status"] != 200 or "error" in recording["tags"]:
                counts["errors"] += 1
                continue
            try:
                if ours is None:
                    raise LookupError
                yield recording, ours, *expected_cost(whole_reply(recording), theirs, recording["protocol"])
            except (LookupError, ValueError):
                counts["that genai-prices cannot price"] += 1


def bedrock_cases(folder, counts):
    with gzip.open(folder / "converse.jsonl.gz", "rt") as file:
        for recording in map(json.loads, file):
            if recording["status"] != 200:
                counts["errors"] += 1
                continue
            if "body" in recording:
                reply = json.loads(recording["body"])
            else:
                recording["body"], events = base64.b64decode(recording["body_base64"]), EventStreamBuffer()
                events.add_data(recording["body"])
                reply = json.loads(list(events)[-1].payload)
            tier = reply.get("serviceTier", {}).get("type")
            model = {"model": recording["model"]}
            recording |= {"protocol": "converse", "host": "Bedrock", "content_type": None, "request": model}
            try:
                yield (
                    recording,
                    "bedrock",
                    "listed",
                    listed_cost(reply | model | {"service_tier": tier}, "aws", "converse"),
                )
            except (LookupError, ValueError):
                counts["that genai-prices cannot price"] += 1


def connection(name, provider, protocol, upstream):
    provider = "custom" if (provider, protocol) in NOT_IN_CATALOG else provider
    entry = {"name": name, "provider": provider, "protocol": protocol, "api_key": "made-up", "models": {}}
    return (
        entry | {"base_url": upstream.base_url(protocol)} | ({"region": "us-east-1"} if provider == "bedrock" else {})
    )


def logged_costs(priced):
    with Upstream(None) as upstream, tempfile.TemporaryDirectory() as home:
        connections, combos = {}, []
        for recording, provider, *_ in priced:
            model = recording["request"].get("model") or re.search(r"([^/]+):", recording["path"])[1]
            name = f"{provider}-{recording['protocol']}"
            entry = connections.setdefault(name, connection(name, provider, recording["protocol"], upstream))
            if entry["provider"] == "custom":
                entry["models"][model] = {"base_model": model}
            combos.append({"name": f"r{recording['id']}", "targets": [f"{name}/{model}"], "max_attempts": 1})
        config = {"connections": list(connections.values()), "combos": combos}
        with GatewayProcess(home, config | {"keys": [{"name": "costs", "secret": KEY}]}) as node:
            for recording, *_ in priced:
                upstream.script(Raw(recording["body"], content_type=recording["content_type"]))
                client = "chat" if recording["protocol"] == "converse" else recording["protocol"]
                Client(client, node.url, KEY).post(f"r{recording['id']}")
        with closing(sqlite3.connect(next(Path(home).glob("*.sqlite3")))) as database:
            return dict(database.execute("SELECT substr(model, 2), cost_usd FROM evidence_requestlog"))


def main(folder):
    counts = Counter()
    priced = [*cases(folder, counts), *bedrock_cases(folder, counts)]
    logged = logged_costs(priced)
    for recording, _, source, expected in priced:
        cost = logged.get(recording["id"])
        if cost is None or not math.isclose(cost, expected, rel_tol=1e-9, abs_tol=1e-12):
            print(f"{recording['id']} from {recording['host']}: logged {cost}, {source} {expected}")
            counts["WRONG"] += 1
        else:
            counts[f"as {source}"] += 1
    print("Costs of recordings:", ", ".join(f"{count} {what}" for what, count in sorted(counts.items())))
    return bool(counts["WRONG"]) or not priced


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
