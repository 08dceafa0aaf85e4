"""The one loop that owns attempts: retries, fallback, repair and reask all draw on one budget here."""

import enum
import math
from contextlib import suppress
from dataclasses import dataclass

from combos.job import Job
from combos.lineup import TIMER_SLACK, Lineup
from combos.models import Combo
from combos.plan import Candidate, Plan
from combos.policy import FINAL, Stay, final_problem, no_candidates
from combos.router import Router
from providers.attempt import Attempt, Relay, Send, Timeouts
from providers.call import Call
from providers.failure import Blame, Failure
from providers.health import Visit
from providers.repair import Cure, cures_for, may_apply
from providers.upstream import Upstream
from providers.wire.errors import Problem


class Why(enum.StrEnum):
    FIRST = "first"
    TRANSIENT = "transient"
    FALLBACK = "fallback"
    REPAIR = "repair"
    REASK = "reask"


@dataclass
class Try:
    attempt: Attempt
    why: Why
    cure: Cure | None = None


class Run:
    """One request's way through its plan. `tries` is complete however `answer` ends, cancellation included."""

    def __init__(self, router: Router, settings: Combo, job: Job, plan: Plan) -> None:
        if not plan.candidates:
            raise no_candidates(plan.left_out)
        self.router, self.settings, self.job = router, settings, job
        self.tries: list[Try] = []
        self._lineup = Lineup(router, plan.candidates, settings.max_wait)
        self._causes: dict[str, Failure] = {}  # each target's last
        self._relay: Relay | None = None

    async def answer(self, relay: Relay | None = None) -> Attempt:
        """The attempt that answered. Otherwise raises the Problem to tell the client."""
        if self.settings.delivery == Combo.Delivery.LIVE and not self.job.may_reask:
            self._relay = relay
        while self._attempts_left and (candidate := await self._lineup.next()):
            if attempt := await self._stay_with(candidate):
                return attempt
        holds, retry_after = self._lineup.holds()
        untried = {name: cause for name, cause in holds.items() if name not in self._causes}
        raise final_problem(untried | self._causes, retry_after)

    @property
    def _attempts_left(self) -> int:
        return self.job.max_attempts - len(self.tries)

    async def _stay_with(self, candidate: Candidate) -> Attempt | None:
        """Tries one target for as long as there is reason to. None means that it is another's turn."""
        upstream, router = candidate.upstream, self.router
        quirks, stay = router.lessons.quirks_of(upstream), Stay()
        cures: list[Cure] = []
        why = Why.FIRST if not self.tries else Why.TRANSIENT if upstream.name in self._causes else Why.FALLBACK
        while True:
            try:
                call = self.job.render(upstream, quirks, len(self.tries))
            except Problem as problem:
                self._causes[upstream.name] = Failure.of_request(problem)
                return None
            attempt = await self._attempt(call, why, cures[-1] if why is Why.REPAIR else None)
            failure = attempt.failure
            if cures and (failure is None or failure.blame is Blame.OUTPUT):
                router.lessons.learn(upstream, cures)
            if failure is None:
                return attempt
            self._causes.pop(upstream.name, None)
            self._causes[upstream.name] = failure

            if failure.blame is Blame.OUTPUT and self.job.may_reask and self._attempts_left:
                self.job.reask(failure)
                why = Why.REASK
            elif attempt.committed or failure.blame in FINAL:
                raise final_problem({upstream.name: failure})
            elif cure := self._cure_for(call, failure, cures):
                cures.append(cure)
                quirks, why = cure.applied_to(quirks), Why.REPAIR
            elif await self._wait_to_retry(upstream, failure, stay):
                why = Why.TRANSIENT
            else:
                break
            if self._lineup.bound_for(upstream):  # another request has been told to wait
                break
        self._lineup.leave(candidate, failure)
        return None

    def _cure_for(self, call: Call, failure: Failure, tried: list[Cure]) -> Cure | None:
        if failure.blame is not Blame.REQUEST or not self._attempts_left:
            return None
        upstream, subjects = call.upstream, {cure.subject for cure in tried}
        for cure in cures_for(failure.message):
            if cure.subject not in subjects and may_apply(cure, upstream):
                with suppress(Problem):
                    if self.job.render(upstream, cure.applied_to(call.quirks), len(self.tries) - 1).body != call.body:
                        return cure
        return None

    async def _wait_to_retry(self, upstream: Upstream, failure: Failure, stay: Stay) -> bool:
        # The last attempt is kept for another target, if there is one.
        if self._attempts_left <= self._lineup.has_fallback():
            return False
        if not failure.wait and self._lineup.has_better_than(upstream):
            return False
        wait = stay.wait_before_retry(failure, self.settings, self.router.chance.random())
        if wait:
            await self.router.clock.sleep(wait + TIMER_SLACK)
        return wait is not None

    async def _attempt(self, call: Call, why: Why, cure: Cure | None) -> Attempt:
        attempt, upstream = Attempt(call), call.upstream
        health, traffic = self.router.health, self.router.traffic
        self.tries.append(Try(attempt, why, cure))
        visit = health.begin(upstream)
        traffic.began(upstream.name)
        try:
            await attempt.run(self.router.transport, self._timeouts(), self._relay_for(visit))
            if (failure := attempt.failure) is None:
                health.succeeded(visit)
                if failure := await self.job.judge(attempt):
                    attempt.fail(failure)
            elif self.job.marks_health(failure):
                health.failed(visit, failure, self.job.prompt_id() if failure.blame is Blame.EMPTY else None)
        finally:
            health.end(visit)
            traffic.ended(upstream.name, attempt.seconds_to_first_token)
        return attempt

    def _relay_for(self, visit: Visit) -> Relay | None:
        relay = self._relay
        if relay is None:
            return None

        def commit(attempt: Attempt) -> Send:
            self.router.health.answering(visit)
            self.job.release()
            for each in self.tries:
                each.attempt.call.body = None
            return relay(attempt)

        return commit

    def _timeouts(self) -> Timeouts:
        settings = self.settings
        if not self.job.stream:
            return Timeouts(whole=settings.timeout)
        has_fallback, idle = self._attempts_left and self._lineup.has_fallback(), settings.idle_timeout
        first_token = settings.first_token_timeout if has_fallback else math.inf
        return Timeouts(first_token=first_token, idle=idle, no_event=max(idle, settings.timeout))
