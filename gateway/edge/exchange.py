"""One request from its parsed body to its row in the log: plan, admit, attempt, relay, record."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import replace

from combos.job import Embedding, Generation, Job
from combos.loop import Run
from combos.plan import Need
from combos.policy import no_candidates
from combos.routes import Route
from evidence.records import RequestRecord
from gateway.edge.books import Books
from gateway.edge.continuity import Continuity
from gateway.edge.incoming import Incoming
from gateway.edge.reply import Reply, attempt_headers, new_request_id
from gateway.edge.stream import Sink, Stream
from gateway.ledger import Demand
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
        self._books = Books(node.ledger, key, self.record)
        self._stream: Stream | None = None
        self._leading: asyncio.Task[tuple[Reply, RequestRecord]] | None = None

    async def run(self, work: Awaitable[Reply]) -> Reply:
        """However the work ends, the client gets a reply in its protocol and the request is settled once."""
        try:
            return await work
        except asyncio.CancelledError as cancelled:
            if cancelled.args and isinstance(reason := cancelled.args[0], Problem):  # the server is stopping
                return self._failure(reason)
            self._books.note(Problem(Category.CLIENT_GONE, "The client went away."))
            raise
        except Exception as error:
            return self._failure(as_problem(error))
        finally:
            if self._stream:
                self._stream.stop()
            if self._leading and not self._leading.done():  # others are still waiting for it
                self._leading.add_done_callback(lambda _: self._books.settle())
            else:
                self._books.settle()

    async def generate(self, incoming: Incoming, outlet: Callable[[str, Outline], Outlet] | None = None) -> Reply:
        route = self._route(incoming)
        options = incoming.body.pop("turnout", None)
        request = Request.read(self.protocol, incoming.body, incoming.stream, incoming.headers)
        if request.outline.temperature == 0 and not request.stream:
            forwarded = tuple(incoming.headers.get(name) for name in FORWARDED_HEADERS)
            identity = (self.key.name, self.protocol.name, incoming.model, forwarded, incoming.raw)
            return await self._share(identity, lambda: self._generate(request, route, options))
        incoming.raw = b""
        if request.stream:
            writer = (outlet or self.protocol.outlet)(incoming.model, request.outline)
            self._stream = Stream(self.sink, writer, self._books)
        return await self._generate(request, route, options)

    async def embed(self, incoming: Incoming) -> Reply:
        route = self._route(incoming)
        if not isinstance(given := incoming.body.get("input"), str | list) or not given:
            raise InvalidRequest("`input` must be a string or a list, and not empty.")
        job = Embedding(incoming.body, route.settings, route.upstreams)
        attempt = await self._answer(route, job, Need(job.obstacle, max_output_tokens=0))
        return Reply.whole(attempt, len(self._books.tries))

    async def count_tokens(self, incoming: Incoming) -> Reply:
        """One try at the first choice. A count is not worth a fallback, and its failure says nothing of health."""
        route, router = self._route(incoming), self.node.router
        request = Request(self.protocol, incoming.body, False, self.protocol.outline(incoming.body), incoming.headers)
        plan = router.plan(route, Need(lambda upstream: request.obstacle(upstream.account.protocol, upstream.quirks)))
        if not plan.candidates:
            raise no_candidates(plan.left_out)
        await self._books.admit(None)
        upstream, hold = plan.candidates[0].upstream, plan.candidates[0].hold
        if not hold and (call := side_calls.token_count(request, upstream, router.lessons.quirks_of(upstream))):
            attempt = Attempt(call)
            await attempt.run(router.transport, Timeouts(whole=COUNT_SECONDS))
            if attempt.failure is None:
                self.record.target = upstream.name
                return Reply.whole(attempt, 1)
        reply = Reply.json({side_calls.COUNT_FIELDS[self.protocol.name]: self._books.input_tokens})
        reply.headers.append((b"x-turnout-estimated", b"1"))
        return reply

    def _route(self, incoming: Incoming) -> Route:
        self.record.model, self.record.stream = incoming.model[:MAX_MODEL_LENGTH], incoming.stream
        self._books.input_tokens = estimate_tokens(incoming.raw)
        route = self.node.snapshot.route_for(self.key, incoming.model)
        self.sink.patience = route.settings.idle_timeout
        return route

    async def _generate(self, request: Request, route: Route, options: object) -> Reply:
        continuity, stream = Continuity(self.node, self.key), self._stream
        request = await continuity.look_back(request, route)
        self._books.input_tokens += continuity.held_tokens
        output, choices = request.outline.output, request.outline.choices
        job = Generation(request, route.settings, options, await self.node.schemas.expect(output) if output else None)
        need = Need(
            lambda upstream: continuity.obstacle(upstream) or job.obstacle(upstream),
            max_output_tokens=request.outline.max_tokens or None,
            conversation=continuity.conversation,
            pinned=continuity.pinned,
        )
        attempt = await self._answer(route, job, need, choices)
        await continuity.look_ahead(attempt, stream.outlet if stream else None)
        return stream.finish(attempt) if stream else Reply.whole(attempt, len(self._books.tries))

    async def _answer(self, route: Route, job: Job, need: Need, choices: int = 1) -> Attempt:
        router, books = self.node.router, self._books
        need.input_tokens = books.input_tokens
        if self.key.budget_usd is not None:
            obstacle = need.obstacle
            need.obstacle = lambda upstream: obstacle(upstream) or _unpriced(upstream)
        plan = router.plan(route, need)
        run = Run(router, route.settings, job, plan)
        books.tries = run.tries
        upstreams = [candidate.upstream for candidate in plan.candidates]
        billed_attempts = job.max_attempts if job.may_reask else 1
        await books.admit(Demand(need.input_tokens, need.max_output_tokens, upstreams, choices, billed_attempts))
        return await run.answer(self._stream.commit if self._stream else None)

    async def _share(self, identity: Hashable, work: Callable[[], Awaitable[Reply]]) -> Reply:
        async def lead() -> tuple[Reply, RequestRecord]:
            try:
                reply = await work()
            except Exception as error:
                reply = self._failure(as_problem(error))
            self._books.enter_attempts()
            return reply, self.record

        record = self.record
        with self.node.shared_runs.join(identity, lead) as (execution, is_leader):
            if is_leader:
                self._leading = execution
            else:
                await self._books.admit(None)
            reply, led = await asyncio.shield(execution)
        if is_leader:
            return replace(reply, headers=list(reply.headers))
        record.deduplicated, record.target, record.verdict = True, led.target, led.verdict
        if reply.status != 200:
            record.status, record.error, record.message = led.status, led.error, led.message
        return replace(reply, headers=[*reply.headers, (b"x-turnout-deduplicated", b"1")])

    def _failure(self, problem: Problem) -> Reply:
        self._books.note(problem)
        if problem.category is Category.CLIENT_GONE:
            self.sink.drop()
        if self._stream and self.sink.started:
            return self._stream.fail(problem)
        reply = Reply.error(problem, self.protocol)
        if tries := self._books.tries:
            reply.headers += attempt_headers(tries[-1].attempt, len(tries))
        return reply


def as_problem(error: Exception) -> Problem:
    if isinstance(error, Problem):
        return error
    logger.error("A request failed on a fault of the gateway's own.", exc_info=error)
    return Problem(Category.GATEWAY_ERROR, "The gateway failed on this request. Its log has the cause.")


def _unpriced(upstream: Upstream) -> Problem | None:
    if upstream.price is None:
        return Problem(Category.MODEL_NOT_ALLOWED, "its price is unknown, and this key has a budget")
    return None
