import asyncio
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from gateway.limits.demand import Ask
from gateway.limits.reports import LEASE_SECONDS
from tests.keys.helpers import ask, burst, configure, costing, statuses
from tests.support.upstream import wait_until


def five_dollars(node):
    [key] = node.node.snapshot.keys.values()
    return [Ask(*key.allowances, usd=5)]


def scripts_run(redis):
    with redis.client() as client:
        return client.info("commandstats").get("cmdstat_evalsha", {}).get("calls", 0)


def test_a_key_with_no_limits_never_goes_to_redis(pair, upstream, redis):
    configure(pair, upstream)
    before = scripts_run(redis)
    assert [ask(node).status_code for node in pair] == [200, 200]
    assert scripts_run(redis) == before


def test_a_settlement_reaches_the_other_node_before_the_database_does(pair, upstream):
    configure(pair, upstream, budget_usd=1)
    upstream.script(costing(100))
    pair[0].run(pair[0].node.ledger._one_save.acquire())
    assert ask(pair[0]).status_code == 200
    wait_until(lambda: ask(pair[1]).status_code == 402)
    assert len(upstream.requests) == 1

    async def let_it_save():
        pair[0].node.ledger._one_save.release()

    pair[0].run(let_it_save())


def test_a_hold_outlasts_a_long_request(pair, upstream, clock):
    configure(pair, upstream, budget_usd=1)
    with burst(pair[:1], upstream, 1, cents=500):
        clock.advance(3600)
        pair[0].run(asyncio.sleep(1.2))  # one heartbeat
        assert ask(pair[1]).status_code == 429


def test_the_hold_of_a_dead_process_expires(pair, upstream, clock):
    configure(pair, upstream, budget_usd=1)
    ledger = pair[0].node.ledger
    pair[0].run(ledger.admit(five_dollars(pair[0])))
    pair[0].run(ledger.cluster.stop())  # its last word is that the request is in flight
    assert ask(pair[1]).status_code == 429
    clock.advance(LEASE_SECONDS + 1)
    assert ask(pair[1]).status_code == 200


@pytest.mark.parametrize("moment", ["before the call", "during the call", "after the answer"])
def test_a_cancellation_during_admission_leaves_no_hold(pair, upstream, moment):
    configure(pair, upstream, budget_usd=1)
    ledger = pair[0].node.ledger

    async def cancel():
        admission = asyncio.create_task(ledger.admit(five_dollars(pair[0])))
        await asyncio.sleep(0)
        [waiter] = ledger.cluster._waiting
        while moment != "before the call" and ledger.cluster._waiting:  # noqa: ASYNC110
            await asyncio.sleep(0)
        if moment == "after the answer":
            ledger.cluster._limits.grant = cancelling_after(ledger.cluster._limits.grant, admission)
        else:
            admission.cancel()
        await asyncio.wait([admission])
        return admission.cancelled(), waiter.answer.cancelled()

    def cancelling_after(grant, admission):
        def grant_and_cancel(*arguments):
            asyncio.get_running_loop().call_soon(admission.cancel)
            return grant(*arguments)

        return grant_and_cancel

    assert pair[0].run(cancel()) == (True, moment != "after the answer")
    pair[0].logged()
    assert ask(pair[1]).status_code == 200


def test_without_redis_each_process_keeps_limits_and_an_empty_redis_is_refilled(pair, upstream, redis):
    configure(pair, upstream, requests_per_minute=3)
    assert statuses(pair[:1], 1) == [200]
    redis.stop()
    assert statuses(pair[:1], 3) == [200, 200, 429]
    redis.start()
    wait_until(lambda: not pair[0].node.ledger.cluster.alone)
    assert statuses(pair, 2) == [429, 429]


def test_spend_is_neither_lost_nor_doubled_by_an_outage_of_redis(pair, upstream, redis):
    configure(pair, upstream, budget_usd=1)
    upstream.script(costing(20))
    assert statuses(pair, 2) == [200, 200]
    redis.stop()
    assert statuses(pair, 2) == [200, 200]
    redis.start()
    wait_until(lambda: not any(node.node.ledger.cluster.alone for node in pair))
    assert statuses(pair, 3) == [200, 402, 402]


def test_a_frozen_redis_holds_up_only_the_first_request(pair, upstream, redis):
    configure(pair, upstream, requests_per_minute=3)
    assert statuses(pair[:1], 1) == [200]
    os.kill(redis.pid, signal.SIGSTOP)
    try:
        assert ask(pair[0]).status_code == 200
        assert pair[0].node.ledger.cluster.alone
    finally:
        os.kill(redis.pid, signal.SIGCONT)
    wait_until(lambda: not pair[0].node.ledger.cluster.alone)
    assert statuses(pair[::-1], 2) == [200, 429]  # the call that ran late counted once


def test_without_redis_an_idle_process_learns_that_a_budget_is_spent(pair, upstream, redis, clock):
    configure(pair, upstream, budget_usd=1)
    upstream.script(costing(100))
    pair[1].logged()
    redis.stop()
    assert statuses(pair[:1], 1) == [200]
    wait_until(lambda: pair[1].node.ledger.cluster.alone)
    clock.skipped += 1
    pair[1].logged()
    assert ask(pair[1]).status_code == 402


def test_a_hold_that_another_process_is_about_to_free_refuses_nobody(pair, upstream, monkeypatch):
    monkeypatch.setattr("gateway.limits.cluster.SETTLING_SECONDS", 0.5)
    configure(pair, upstream, budget_usd=1)
    upstream.script(costing(1, wait=0.2), costing(1))
    with ThreadPoolExecutor(1) as pool:
        pool.submit(ask, pair[0])
        wait_until(lambda: upstream.requests)
        assert ask(pair[1]).status_code == 200
