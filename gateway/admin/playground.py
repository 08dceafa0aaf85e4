"""Streams a prompt through any combo, by the path that live traffic takes, and shows its attempts."""

import asyncio
from collections.abc import AsyncIterator, Sequence

from django import forms
from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.template.loader import render_to_string
from django.template.response import TemplateResponse
from msgspec.structs import replace

from combos.models import Combo
from gateway.admin.event_loop import on_event_loop
from gateway.admin.traffic.timeline import timeline
from gateway.pipeline.exchange import Exchange, Incoming
from gateway.pipeline.reply import Headers, Reply
from gateway.runtime.node import Node
from gateway.runtime.snapshot import Key
from providers.targets import MAX_TARGET_NAME
from providers.wire.errors import Problem
from providers.wire.json import Json, dumps
from providers.wire.protocol import Frame, StreamWriter
from providers.wire.protocols import CHAT

# It spends money with no budget, which whoever may make a key could do anyway.
PERMISSION = "gateway.add_clientkey"


def key_name(username: str) -> str:
    """The name under which a user's playground spend is logged. No real key's name can hold a no-break space."""
    return f"playground\N{NO-BREAK SPACE}({username[:80]})"


class Prompt(forms.Form):
    model = forms.CharField(max_length=MAX_TARGET_NAME)
    system = forms.CharField(required=False)
    prompt = forms.CharField()
    max_tokens = forms.IntegerField(required=False, min_value=1, max_value=10**9)

    def body(self) -> Json:
        data = self.cleaned_data
        said = {"system": data["system"], "user": data["prompt"]}
        messages = [{"role": role, "content": text.replace("\r\n", "\n")} for role, text in said.items() if text]
        limit = {"max_tokens": data["max_tokens"]} if data["max_tokens"] else {}
        return {"model": data["model"], "messages": messages, "stream": True, **limit}


class _Pipe:
    """The exchange's sink. It holds one write, so a slow browser slows the upstream read."""

    started = False
    write_timeout = 0.0

    def __init__(self) -> None:
        self.queue: asyncio.Queue[bytes | None] = asyncio.Queue(1)

    async def start(self, status: int, headers: Headers) -> None:
        self.started = True

    async def write(self, data: bytes) -> None:
        await self.queue.put(data)

    def is_clear(self) -> bool:
        return self.queue.empty()

    def write_now(self, data: bytes) -> None:
        self.queue.put_nowait(data)

    def drop(self) -> None:
        """Does nothing: Django owns the socket, and ends the response when the browser goes."""


class _Words(StreamWriter):
    """Writes one line of JSON for each piece of the reply."""

    def write(self, frames: Sequence[Frame]) -> bytes:
        deltas = (choice.get("delta") or {} for chunk, _ in frames for choice in chunk.get("choices") or ())
        return b"".join(map(_line, deltas))

    def keepalive(self) -> bytes:
        return _line({})

    def fail(self, problem: Problem) -> bytes:
        return b""  # the report tells of it


def _line(delta: Json) -> bytes:
    text = delta.get("content") or delta.get("refusal") or ""
    if isinstance(text, list):  # as Mistral's reasoning models send it
        text = "".join(part.get("text") or "" for part in text)
    return dumps({"text": text, "reasoning": delta.get("reasoning_content") or delta.get("reasoning") or ""}) + b"\n"


def page(request: HttpRequest) -> HttpResponse:
    if not request.user.has_perm(PERMISSION):
        raise PermissionDenied
    newest = Combo.objects.order_by("-id").values_list("name", flat=True).first()
    context = {"title": "Playground", "model": request.GET.get("model") or newest or ""}
    return TemplateResponse(request, "turnout/playground.html", admin.site.each_context(request) | context)


@on_event_loop(PERMISSION)
async def send(request: HttpRequest, node: Node) -> HttpResponseBase:
    """Streams lines of JSON: the reply, piece by piece, and then the `report`, as HTML."""
    form = Prompt(request.POST)
    if not form.is_valid():
        problems = " ".join(f"{name.capitalize()}: {errors[0]}" for name, errors in form.errors.items())
        return HttpResponse(problems, status=400, content_type="text/plain; charset=utf-8")
    events = _events(node, Key(key_name(request.user.get_username())), form.body())
    return StreamingHttpResponse(events, content_type="application/x-ndjson", headers={"X-Accel-Buffering": "no"})


async def _events(node: Node, key: Key, body: Json) -> AsyncIterator[bytes]:
    pipe = _Pipe()
    exchange, incoming = Exchange(node, key, CHAT, pipe), Incoming(body["model"], True, body, dumps(body), {})

    async def generate() -> Reply:
        return await exchange.generate(incoming, exchange.resolve(incoming), _Words)

    async def answer() -> None:
        try:
            reply = await exchange.run(generate())
            if reply.status == 200:
                await pipe.write(reply.body)
        finally:
            if not task.cancelling():
                await pipe.queue.put(None)

    task = asyncio.create_task(answer())
    try:
        while (data := await pipe.queue.get()) is not None:
            yield data
        await task
        yield _report(exchange)
    finally:
        task.cancel()


def _report(exchange: Exchange) -> bytes:
    record = exchange.record
    # The log has errors without what they quote. Here the reader is the caller, who gets them whole.
    attempts = [
        replace(entry, reason=attempt.failure.message) if attempt.failure else entry
        for entry, attempt in zip(record.attempts, exchange.outcome.attempts, strict=True)
    ]
    steps = timeline(attempts, record.duration_ms)
    html = render_to_string("turnout/playground_report.html", {"record": record, "steps": steps})
    return dumps({"report": html.strip()}) + b"\n"  # stripping also makes it a plain str, the only kind `dumps` takes
