"""One request from its parsed body to its row in the log: plan, admit, attempt, relay, record."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace

from combos.job import Embedding, Generation, Job
from combos.loop import Run
from combos.plan import Need, Plan
from combos.policy import no_candidates
from combos.routes import Route
from evidence.records import RequestRecord
from gateway.edge.accounting import attempt_record, milliseconds
from gateway.edge.continuity import Continuity
from gateway.edge.incoming import Incoming
from gateway.edge.reply import JSON, Headers, Reply, header, new_request_id
from gateway.edge.stream import Sink, Stream
from gateway.ledger import Demand, Ticket
from gateway.node import Node
from gateway.snapshot import MAX_MODEL_LENGTH, Key
from providers import side_calls
from providers.attempt import Attempt, Timeouts
from providers.call import FORWARDED_HEADERS
from providers.upstream import Upstream
from providers.wire.errors import Category, InvalidRequest, Problem
from providers.wire.estimate import estimate_tokens
from providers.wire.protocol import Outlet, Outline, Protocol
from providers.wire.request import Request

COUNT_SECONDS = 10
logger = logging.getLogger(__name__)


class Exchange:
    """Use as `await exchange.run(exchange.generate(incoming))`. Afterwards `record` says what happened."""

    def __init__(
        self, node: Node, key: Key, protocol: Protocol, sink: Sink, endpoint: str = "", request_id: str = ""
    ) -> None:
        self.node, self.key, self.protocol, self.sink = node, key, protocol, sink
        self.record = RequestRecord(
            request_id=request_id or new_request_id(),
            started_at=node.router.clock.now(),
            key=key.name,
            endpoint=endpoint or protocol.name,
        )
        self._started = time.monotonic()
        self._input_tokens = 0
        self._ticket: Ticket | None = None
        self._run: Run | None = None
        self._stream: Stream | None = None
        self._shared_task: asyncio.Task[object] | None = None

    async def run(self, work: Awaitable[Reply]) -> Reply:
        """However the work ends, the client gets a reply in its protocol and the request is settled once."""
        try:
            return await work
        except asyncio.CancelledError as cancelled:
            if cancelled.args and isinstance(reason := cancelled.args[0], Problem):  # the server is stopping
                return self._failure(reason)
            self._note(Problem(Category.CLIENT_GONE, "The client went away."))
            raise
        except Exception as error:
            return self._failure(as_problem(error))
        finally:
            if self._stream:
                self._stream.stop()
            if self._shared_task and not self._shared_task.done():  # others are still waiting for it
                self._shared_task.add_done_callback(lambda _: self._settle())
            else:
                self._settle()

    async def generate(self, incoming: Incoming, outlet: Callable[[str, Outline], Outlet] | None = None) -> Reply:
        route = self._route(incoming)
        options = incoming.body.pop("turnout", None)
        request = Request.read(self.protocol, incoming.body, incoming.stream, incoming.headers)
        raw, incoming.raw = incoming.raw, b""
        if request.stream:
            del raw
            self.sink.patience = route.settings.idle_timeout
            writer = (outlet or self.protocol.outlet)(incoming.model, request.outline)
            self._stream = Stream(self.sink, writer, self._stream_headers)
        elif request.outline.temperature == 0:
            forwarded = tuple(incoming.headers.get(name) for name in FORWARDED_HEADERS)
            identity = (self.key.name, self.protocol.name, incoming.model, forwarded, raw)
            return await self._share(identity, lambda: self._generate(request, route, options))
        return await self._generate(request, route, options)

    async def embed(self, incoming: Incoming) -> Reply:
        route = self._route(incoming)
        if not isinstance(given := incoming.body.get("input"), str | list) or not given:
            raise InvalidRequest("`input` must be a string or a list, and not empty.")
        job = Embedding(incoming.body, route.settings, route.upstreams)
        attempt = await self._answer(route, job, self._plan(route, Need(job.obstacle)), max_output_tokens=0)
        return self._whole(attempt)

    async def count_tokens(self, incoming: Incoming) -> Reply:
        """One try at the first choice. A count is not worth a fallback, and its failure says nothing of health."""
        route, router = self._route(incoming), self.node.router
        request = Request(self.protocol, incoming.body, False, self.protocol.outline(incoming.body), incoming.headers)
        plan = router.plan(route, Need(lambda upstream: request.obstacle(upstream.account.protocol, upstream.quirks)))
        if not plan.candidates:
            raise no_candidates(plan.left_out)
        self._ticket = await self.node.ledger.admit(self.key, None)
        upstream, hold = plan.candidates[0].upstream, plan.candidates[0].hold
        if not hold and (call := side_calls.token_count(request, upstream, router.lessons.quirks_of(upstream))):
            attempt = Attempt(call)
            await attempt.run(router.transport, Timeouts(whole=COUNT_SECONDS))
            if attempt.failure is None:
                return self._whole(attempt)
        reply = Reply.json({side_calls.COUNT_FIELDS[self.protocol.name]: self._input_tokens})
        reply.headers.append((b"x-turnout-estimated", b"1"))
        return reply

    def _route(self, incoming: Incoming) -> Route:
        self.record.model = incoming.model[:MAX_MODEL_LENGTH].replace("\0", "")
        self.record.stream = incoming.stream
        self._input_tokens = estimate_tokens(incoming.raw)
        return self.node.snapshot.route_for(self.key, incoming.model)

    async def _generate(self, request: Request, route: Route, options: object) -> Reply:
        continuity, stream = Continuity(self.node, self.key), self._stream
        request = await continuity.look_back(request, route)
        output, limit, choices = request.outline.output, request.outline.max_tokens, request.outline.choices
        job = Generation(request, route.settings, options, await self.node.schemas.expect(output) if output else None)
        need = Need(
            lambda upstream: continuity.obstacle(upstream) or job.obstacle(upstream),
            max_output_tokens=limit,
            conversation=continuity.conversation,
            pinned=continuity.pinned,
        )
        attempt = await self._answer(route, job, self._plan(route, need), limit, choices)
        await continuity.look_ahead(attempt, stream.outlet if stream else None)
        if stream is None:
            return self._whole(attempt)
        self.record.target = attempt.call.upstream.name
        return stream.finish(attempt)

    def _plan(self, route: Route, need: Need) -> Plan:
        need.input_tokens = self._input_tokens
        if self.key.budget_usd is not None:
            obstacle = need.obstacle
            need.obstacle = lambda upstream: obstacle(upstream) or _unpriced(upstream)
        return self.node.router.plan(route, need)

    async def _answer(
        self, route: Route, job: Job, plan: Plan, max_output_tokens: int | None, choices: int = 1
    ) -> Attempt:
        self._run = Run(self.node.router, route.settings, job, plan)
        upstreams = [candidate.upstream for candidate in plan.candidates]
        demand = Demand(
            self._input_tokens, max_output_tokens, upstreams, choices, job.max_attempts if job.may_reask else 1
        )
        self._ticket = await self.node.ledger.admit(self.key, demand)
        return await self._run.answer(self._stream.commit if self._stream else None)

    async def _share(self, identity: object, work: Callable[[], Awaitable[Reply]]) -> Reply:
        async def lead() -> tuple[Reply, RequestRecord]:
            try:
                reply = await work()
            except Exception as error:
                reply = self._failure(as_problem(error))
            self._record_attempts()
            return reply, self.record

        runs, record = self.node.shared_runs, self.record
        if identity in runs:
            self._ticket = await self.node.ledger.admit(self.key, None)
        if identity in runs:
            record.deduplicated = True
        else:
            self._shared_task = runs.start(identity, lead())
        reply, led = await runs.join(identity)
        if not record.deduplicated:
            return replace(reply, headers=list(reply.headers))
        record.target, record.verdict = led.target, led.verdict
        if reply.status != 200:
            record.status, record.error, record.message = led.status, led.error, led.message
        return replace(reply, headers=[*reply.headers, (b"x-turnout-deduplicated", b"1")])

    def _whole(self, attempt: Attempt) -> Reply:
        self.record.target = attempt.call.upstream.name
        return Reply(200, [JSON, *self._attempt_headers(attempt)], attempt.reader.body or b"")

    def _failure(self, problem: Problem) -> Reply:
        self._note(problem)
        if problem.category is Category.CLIENT_GONE:
            self.sink.drop()
        if self._stream and self.sink.started:
            return self._stream.fail(problem)
        reply = Reply.error(problem, self.protocol)
        if self._run and self._run.tries:
            reply.headers += self._attempt_headers(self._run.tries[-1].attempt)
        return reply

    def _note(self, problem: Problem) -> None:
        record = self.record
        record.status, record.error, record.message = problem.category.status, problem.category, problem.message

    def _stream_headers(self, attempt: Attempt | None) -> Headers:
        return [header("x-request-id", self.record.request_id), *(self._attempt_headers(attempt) if attempt else ())]

    def _attempt_headers(self, attempt: Attempt) -> Headers:
        attempts = len(self._run.tries) if self._run else 1
        headers = [header("x-turnout-target", attempt.call.upstream.name), (b"x-turnout-attempts", b"%d" % attempts)]
        if attempt.call.adjusted:
            headers.append(header("x-turnout-adjusted", "; ".join(attempt.call.adjusted)))
        return headers

    def _record_attempts(self) -> None:
        record, started = self.record, self._started
        if self._run and self._run.tries and not record.attempts:
            record.attempts = [attempt_record(made, started, self._input_tokens) for made in self._run.tries]
            last = self._run.tries[-1].attempt
            record.verdict = last.verdict
            if last.committed:
                record.target = last.call.upstream.name
            if record.target and last.first_token is not None:
                record.first_token_ms = milliseconds(last.first_token - started)

    def _settle(self) -> None:
        self._record_attempts()
        self.record.duration_ms = milliseconds(time.monotonic() - self._started)
        self.node.ledger.settle(self._ticket, self.record)


def as_problem(error: Exception) -> Problem:
    if isinstance(error, Problem):
        return error
    logger.error("A request failed on a fault of the gateway's own.", exc_info=error)
    return Problem(Category.GATEWAY_ERROR, "The gateway failed on this request. Its log has the cause.")


def _unpriced(upstream: Upstream) -> Problem | None:
    if upstream.price is None:
        return Problem(Category.MODEL_NOT_ALLOWED, "its price is unknown, and this key has a budget")
    return None
