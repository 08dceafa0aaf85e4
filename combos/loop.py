"""The one loop that owns attempts: retries, fallback, repair and reask all draw on one budget here."""

import enum
import math
from contextlib import suppress
from dataclasses import dataclass

from combos.job import Job
from combos.models import Combo
from combos.plan import Candidate, Plan
from combos.policy import FINAL, Stay, final_problem, no_candidates, rules_out
from combos.router import Router
from providers.attempt import Attempt, Relay, Send, Timeouts
from providers.call import Call
from providers.failure import Blame, Failure
from providers.health import Hold, Visit
from providers.repair import Cure, cures_for, may_apply
from providers.upstream import Upstream
from providers.wire.errors import Category, Problem

_TIMER_SLACK = 0.005  # a sleep may end a moment early, and a stated wait must not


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
        self._remaining = list(plan.candidates)
        self._causes: dict[str, Failure] = {}
        self._tried: list[Upstream] = []
        self._started = router.clock.now()
        self._waited = 0.0
        self._relay: Relay | None = None
        # At once, so that the next request is planned with the next turn.
        self._turns_taken = set(plan.candidates[0].rotations)
        router.traffic.take_turns(self._turns_taken)

    async def answer(self, relay: Relay | None = None) -> Attempt:
        """The attempt that answered. Otherwise raises the Problem to tell the client."""
        if self.settings.delivery == Combo.Delivery.LIVE and not self.job.may_reask:
            self._relay = relay
        while self._attempts_left and (candidate := await self._next_candidate()):
            if attempt := await self._stay_with(candidate):
                return attempt
        raise self._give_up()

    @property
    def _attempts_left(self) -> int:
        return self.job.max_attempts - len(self.tries)

    async def _next_candidate(self) -> Candidate | None:
        hold_on, clock = self.router.health.hold_on, self.router.clock
        while True:
            held: list[tuple[Candidate, Hold]] = []
            for candidate in self._remaining:
                if (hold := hold_on(candidate.upstream)) is None:
                    return self._take(candidate)
                held.append((candidate, hold))
            held.sort(key=lambda pair: pair[1].until)
            if last_resort := next((candidate for candidate, hold in held if self._may_try_despite(hold)), None):
                return self._take(last_resort)
            wait = next((hold.until - clock.now() for _, hold in held if hold.binding), None)
            if wait is None or self._waited + wait > self.settings.max_wait:
                return None
            self._waited += wait
            await clock.sleep(wait + _TIMER_SLACK)

    def _may_try_despite(self, hold: Hold) -> bool:
        """Our own guess only reorders targets, unless it was borne out while this request was under way."""
        just_now = bool(self.tries) and self._started <= hold.since and self.router.clock.now() < hold.until
        return not hold.binding and not just_now

    def _bound_for(self, upstream: Upstream) -> float:
        """Seconds until a wait that the upstream stated is over."""
        hold = self.router.health.hold_on(upstream)
        return hold.until - self.router.clock.now() if hold and hold.binding else 0

    def _has_fallback(self) -> bool:
        may_wait = self.settings.max_wait - self._waited
        return any(self._bound_for(candidate.upstream) <= may_wait for candidate in self._remaining)

    def _take(self, candidate: Candidate) -> Candidate:
        self._remaining.remove(candidate)
        if turns := set(candidate.rotations) - self._turns_taken:
            self._turns_taken |= turns
            self.router.traffic.take_turns(turns)
        return candidate

    async def _stay_with(self, candidate: Candidate) -> Attempt | None:
        """Tries one target for as long as there is reason to. None means that it is another's turn."""
        upstream, router = candidate.upstream, self.router
        quirks, stay = router.lessons.quirks_of(upstream), Stay()
        cures: list[Cure] = []
        why = Why.FIRST if not self.tries else Why.TRANSIENT if upstream in self._tried else Why.FALLBACK
        self._tried.append(upstream)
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
            if self._bound_for(upstream):  # another request has been told to wait
                break
        self._move_on(candidate, failure)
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
        if self._attempts_left <= self._has_fallback():
            return False
        hold_on = self.router.health.hold_on
        if not failure.wait and hold_on(upstream) and not all(hold_on(other.upstream) for other in self._remaining):
            return False
        wait = stay.wait_before_retry(failure, self.settings, self.router.chance.random())
        if wait:
            await self.router.clock.sleep(wait + _TIMER_SLACK)
        return wait is not None

    def _move_on(self, candidate: Candidate, failure: Failure) -> None:
        upstream = candidate.upstream
        self._remaining = [other for other in self._remaining if not rules_out(failure, upstream, other.upstream)]
        if self._bound_for(upstream):
            self._remaining.append(candidate)  # it said when to come back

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
        first_token = settings.first_token_timeout if self._attempts_left and self._has_fallback() else math.inf
        idle = settings.idle_timeout
        return Timeouts(first_token=first_token, idle=idle, no_event=max(idle, settings.timeout))

    def _give_up(self) -> Problem:
        """Targets that were held, and so not tried, give the cause of their hold."""
        health = self.router.health
        holds = {each.name: health.hold_on(each) for each in (*(c.upstream for c in self._remaining), *self._tried)}
        untried = {name: _cause_of(hold) for name, hold in holds.items() if hold and name not in self._causes}
        frees = [hold.until - self.router.clock.now() for hold in holds.values() if hold]
        all_held = len(frees) == len(holds)
        return final_problem(untried | self._causes, max(min(frees), 0) if all_held else None)


def _cause_of(hold: Hold) -> Failure:
    return Failure(
        Blame.RATE_LIMIT if hold.category is Category.RATE_LIMIT else Blame.SERVER, hold.category, hold.reason
    )
