"""An operator's questions to a connection: does it work, and which models has it? Neither touches its health."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

import msgspec
from yarl import URL

from providers.attempt import Attempt, Timeouts
from providers.call import generation
from providers.classify import Source, classify_body
from providers.transport import Cut, OutOfSockets, Transport, Unreachable
from providers.upstream import Account
from providers.wire.chat import CHAT
from providers.wire.errors import Problem
from providers.wire.json import loads
from providers.wire.request import Request

READ_SECONDS, GENERATION_SECONDS = 15, 60
MAX_LIST_BYTES = 16 * 1024 * 1024
_ONE_PAGE = {"messages": {"limit": 1000}, "gemini": {"pageSize": 1000}}
_KEY_PATHS = {"openrouter": "/key"}  # read-only, and unlike its model list, closed to strangers
_PUBLIC_HEADERS = ("user-agent", "anthropic-version")
_NO_SUCH_ROUTE = (200, 400, 404, 405, 501)  # 200 is a page that is not a list


@dataclass(frozen=True)
class Checkup:
    ok: bool | None  # None when nothing failed, but nothing was shown either
    call: str  # the method and URL
    message: str
    status: int | None = None
    models: tuple[str, ...] = ()


async def check(transport: Transport, account: Account, model: str = "") -> Checkup:
    """Read-only where that proves the key. Otherwise one tiny generation, if there is a `model` to ask."""
    if path := _KEY_PATHS.get(account.provider.id):
        return (await _get(transport, account, account.url(path)))[0]
    listing = await list_models(transport, account)
    if listing.ok:
        if not account.provider.needs_key or not await _is_public(transport, account):
            return listing
        doubt = "The model list is open to anyone, so it says nothing of the key."
    elif listing.status in _NO_SUCH_ROUTE:
        doubt = f"There is no model list here, which may mean a wrong base URL. {listing.message}"
    else:
        return listing
    if model:
        return await generate(transport, account, model)
    return Checkup(None, listing.call, f"{doubt} Name a model to test with one tiny generation.")


async def list_models(transport: Transport, account: Account) -> Checkup:
    answer, body = await _get(transport, account, _list_url(account))
    if not answer.ok:
        return answer
    try:
        names = sorted({name for name in _names(body) if name and name.isprintable()})
    except (msgspec.DecodeError, ValueError, RecursionError, LookupError, TypeError, AttributeError):
        return Checkup(False, answer.call, "The answer is not a list of models.", answer.status)
    message = f"It lists {len(names)} model{'' if len(names) == 1 else 's'}."
    return Checkup(True, answer.call, message, answer.status, tuple(names))


async def generate(transport: Transport, account: Account, model: str) -> Checkup:
    upstream = account.upstream(model)
    # The Responses API takes no limit below 16.
    body = {"model": model, "messages": [{"role": "user", "content": "Say OK."}], "max_tokens": 16}
    try:
        attempt = Attempt(generation(Request.read(CHAT, body, stream=False), upstream, upstream.quirks))
    except Problem as problem:
        return Checkup(False, "", problem.message)
    await attempt.run(transport, Timeouts(whole=GENERATION_SECONDS))
    message = attempt.failure.message if attempt.failure else f"{model} answered a tiny prompt."
    return Checkup(not attempt.failure, f"POST {attempt.call.url.with_query(None)}", message, attempt.status)


async def _is_public(transport: Transport, account: Account) -> bool:
    return bool((await _get(transport, account, _list_url(account), anonymous=True))[0].ok)


def _list_url(account: Account) -> URL:
    return account.url("/models").update_query(_ONE_PAGE.get(account.protocol.name, {}))


async def _get(transport: Transport, account: Account, url: URL, *, anonymous: bool = False) -> tuple[Checkup, bytes]:
    shown = str(url.with_query(None))
    call, body = f"GET {shown}", bytearray()
    headers = {name: value for name, value in account.headers.items() if not anonymous or name in _PUBLIC_HEADERS}
    try:
        async with asyncio.timeout(READ_SECONDS):
            response = await transport.open(url, headers, None)
            try:
                with suppress(Cut):  # what came is judged, as an error's status still counts
                    while len(body) < MAX_LIST_BYTES and (chunk := await response.read()):
                        body += chunk
            finally:
                response.close()
    except TimeoutError:
        return Checkup(False, call, f"No answer within {READ_SECONDS} s."), b""
    except Unreachable as error:
        return Checkup(False, call, f"Cannot reach it: {error}."), b""
    except OutOfSockets:
        return Checkup(False, call, "The gateway has no file descriptors left."), b""
    if response.status < 300:
        return Checkup(True, call, "The key is accepted.", response.status), bytes(body)
    source = Source(shown, account.upstream("").quirks, account.secrets)
    failure = classify_body(response.status, response.headers, bytes(body), source)
    return Checkup(False, call, failure.message, response.status), b""


def _names(body: bytes) -> list[str]:
    """Gemini's list is `models`, Together's is a bare array, and the rest are `data`."""
    reply = loads(body)
    if isinstance(reply, dict) and "data" not in reply:
        return [entry["name"].removeprefix("models/") for entry in reply["models"]]
    entries = reply if isinstance(reply, list) else reply["data"] or []  # Ollama's is null with no model pulled
    return [entry["id"].strip() for entry in entries]
