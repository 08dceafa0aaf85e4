"""Streams a prompt through any combo, by the path that live traffic takes, and shows its attempts."""

import asyncio
from collections.abc import AsyncIterator, Sequence

from django import forms
from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.template.loader import render_to_string
from django.template.response import TemplateResponse

from combos.models import Combo
from evidence.records import RequestRecord
from gateway.admin.serving import on_node
from gateway.admin.timeline import timeline
from gateway.edge.exchange import Exchange
from gateway.edge.incoming import Incoming
from gateway.edge.reply import Headers
from gateway.node import Node
from gateway.snapshot import MAX_MODEL_LENGTH, Key
from providers.wire.errors import Problem
from providers.wire.json import Json, dumps
from providers.wire.protocol import Frame, Outlet
from providers.wire.protocols import CHAT

# It spends money with no budget, which whoever may make a key could do anyway.
PERMISSION = "gateway.add_clientkey"


def key_name(username: str) -> str:
    """A real key's name cannot hold a no-break space, so this spend is never counted against one."""
    return f"playground\N{NO-BREAK SPACE}({username[:80]})"


class Prompt(forms.Form):
    model = forms.CharField(max_length=MAX_MODEL_LENGTH)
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
    patience = 0.0

    def __init__(self) -> None:
        self.queue: asyncio.Queue[bytes | None] = asyncio.Queue(1)

    async def start(self, status: int, headers: Headers) -> None:
        self.started = True

    async def write(self, data: bytes) -> None:
        await self.queue.put(data)

    def drop(self) -> None:
        """Django owns the socket, and ends the response when the browser goes."""


class _Words(Outlet):
    """One line of JSON for each piece of the reply."""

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


@on_node(PERMISSION)
async def send(request: HttpRequest, node: Node) -> HttpResponseBase:
    """Lines of JSON: the reply, piece by piece, and then the `report`, as HTML."""
    form = Prompt(request.POST)
    if not form.is_valid():
        problems = " ".join(f"{name.capitalize()}: {errors[0]}" for name, errors in form.errors.items())
        return HttpResponse(problems, status=400, content_type="text/plain; charset=utf-8")
    events = _events(node, Key(key_name(request.user.get_username())), form.body())
    return StreamingHttpResponse(events, content_type="application/x-ndjson", headers={"X-Accel-Buffering": "no"})


async def _events(node: Node, key: Key, body: Json) -> AsyncIterator[bytes]:
    pipe = _Pipe()
    exchange, incoming = Exchange(node, key, CHAT, pipe), Incoming(body["model"], True, body, dumps(body), {})

    async def answer() -> None:
        try:
            reply = await exchange.run(exchange.generate(incoming, _Words))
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
        yield _report(exchange.record)
    finally:
        task.cancel()


def _report(record: RequestRecord) -> bytes:
    steps = timeline(record.attempts, record.duration_ms)
    html = render_to_string("turnout/playground_report.html", {"record": record, "steps": steps})
    return dumps({"report": html.strip()}) + b"\n"  # stripping also makes it a plain str, the only kind `dumps` takes
