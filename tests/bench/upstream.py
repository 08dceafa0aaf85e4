"""A provider that speaks all four protocols from prepared bytes. The model's name picks what it does."""

import asyncio
import contextlib
import sys
from functools import cache

import msgspec
import uvloop
from aiohttp import web

from tests.bench import answers
from tests.bench.conversations import MARK
from tests.bench.replies import INPUT_TOKENS, REPLIES
from tests.bench.servers import free_port, running

# These answer a hundred words. The figure is the time between two chunks of a stream.
PAUSES = {"steady": 0.01, "brisk": 0.002, "slow": 0.25}
FAILURES = {
    "down": (503, {"type": "server_error", "code": "server_is_overloaded", "message": "The server is overloaded."}),
    "cramped": (
        400,
        {"type": "invalid_request_error", "code": "context_length_exceeded", "message": "Context length exceeded."},
    ),
}
# `orders` answers 100 KB of JSON. `sloppy` breaks the schema until it is asked again. `vectors` embeds.
MODELS = (*PAUSES, *FAILURES, "orders", "sloppy", "vectors")

_ENDPOINTS = {
    "/v1/chat/completions": "chat",
    "/v1/responses": "responses",
    "/v1/messages": "messages",
    "/{version}/models/{model}:{method}": "gemini",
}
_REASKED = answers.REASK_TEMPLATE.partition("{")[0].encode()


class Generation(msgspec.Struct):
    model: str = ""
    stream: bool = False


class Embedding(msgspec.Struct):
    input: list[str]
    encoding_format: str = "float"


def upstream():
    """Runs it in a process of its own."""
    port = free_port()
    return running([sys.executable, "-m", __name__, str(port)], port, "/")


async def _generate(request):
    body = await request.read()
    asked = msgspec.json.decode(body, type=Generation)
    model = request.match_info.get("model", asked.model)
    if model in FAILURES:
        status, error = FAILURES[model]
        return web.json_response({"error": error}, status=status)
    protocol = _ENDPOINTS[request.match_info.route.resource.canonical]
    # Far fewer tokens than the prompt has words would mean that it had been truncated.
    input_tokens = INPUT_TOKENS * max(len(body) // (6 * INPUT_TOKENS), 1)
    reply = _reply(protocol, model, body.count(MARK.encode()), model == "sloppy" and _REASKED in body, input_tokens)
    if asked.stream or request.match_info.get("method") == "streamGenerateContent":
        return await _stream(request, reply.writes, PAUSES[model])
    return web.Response(body=reply.whole, content_type="application/json")


@cache
def _reply(protocol, model, marks, reasked, input_tokens):
    if model == "orders":
        pieces = [answers.orders(100_000)]
    elif model == "sloppy":
        pieces = [answers.orders(500) if reasked else '{"orders": "none"}']
    else:
        pieces = answers.words(marks)
    return REPLIES[protocol](model, pieces, input_tokens)


async def _stream(request, writes, pause):
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    with contextlib.suppress(ConnectionError):  # a gateway may hang up once it has the terminal
        await response.prepare(request)
        for write in writes[:-1]:
            await response.write(write)
            await asyncio.sleep(pause)
        await response.write_eof(writes[-1])
    return response


async def _embed(request):
    asked = msgspec.json.decode(await request.read(), type=Embedding)
    return web.Response(body=_embeddings(len(asked.input), asked.encoding_format), content_type="application/json")


@cache
def _embeddings(count, encoding):
    vectors = enumerate(answers.vectors(count, encoding))
    data = [{"object": "embedding", "index": index, "embedding": vector} for index, vector in vectors]
    usage = {"prompt_tokens": 100 * count, "total_tokens": 100 * count}
    return msgspec.json.encode({"object": "list", "data": data, "model": "vectors", "usage": usage})


async def _ready(request):
    return web.Response()


def _serve(port):
    app = web.Application(client_max_size=2**27)
    app.add_routes([web.get("/", _ready), web.post("/v1/embeddings", _embed)])
    app.add_routes(web.post(path, _generate) for path in _ENDPOINTS)
    options = {"backlog": 4096, "access_log": None, "shutdown_timeout": 0.1}
    web.run_app(app, host="127.0.0.1", port=port, loop=uvloop.new_event_loop(), **options)


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
