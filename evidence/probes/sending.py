"""The probe's requests, on the path that live traffic takes. There is no attempt loop here, and so no repair."""

import re
from dataclasses import dataclass

from django.conf import settings
from msgspec import structs

from evidence.probes.scenarios import Scenario
from evidence.probes.targets import Target
from evidence.probes.transport import BudgetedTransport
from providers.attempt import Attempt, Timeouts
from providers.call import Call, generation
from providers.secrets import WrongSecretKey
from providers.upstream import Account, Upstream
from providers.wire.events import NO_USAGE, Usage
from providers.wire.json import Json, without
from providers.wire.quirks import Quirks
from providers.wire.request import Request

_KEY_HEADERS = {"authorization", "api-key", "x-api-key", "x-goog-api-key"}
_PROBE_FIELDS = ("model", "messages", "stream", "max_tokens", "max_completion_tokens", "temperature", "n")
_LISTING_SECONDS = 10


class NotSetUp(Exception):
    """The target cannot be asked, and no inference request was sent."""


@dataclass(frozen=True)
class Exchange:
    attempt: Attempt
    transport: BudgetedTransport


def set_up(target: Target) -> Upstream:
    """The one place where the probe decrypts a credential."""
    connection = target.connection
    if connection is None:
        raise NotSetUp(f"there is no connection to {target.provider.name}")
    if not connection.enabled:
        raise NotSetUp("the connection is disabled")
    try:
        account = Account(connection, connection.profiles.filter(name=target.model))
    except WrongSecretKey:
        raise NotSetUp("the credential was stored under another secret key") from None
    if target.provider.needs_key and _KEY_HEADERS.isdisjoint(account.headers):
        raise NotSetUp("the connection has no credential")
    return account.upstream(target.model)


async def ask(upstream: Upstream, scenario: Scenario, *, merged: bool) -> Exchange:
    request = Request.read(upstream.account.protocol, scenario.body(upstream.model, merged=merged), stream=True)
    call = generation(request, upstream, _without_message_quirks(upstream.quirks))
    return await _send(call, settings.PROBE_TIMEOUT_SECONDS)


async def check_model_is_present(upstream: Upstream) -> None:
    """For Docker Model Runner, where a model that is not there must not be fetched on the probe's account."""
    present: set[str] = set()

    def note(reply: Json) -> tuple[None, Usage]:
        present.update(_image_name(model["id"]) for model in reply["data"] or ())
        return None, NO_USAGE

    account = upstream.account
    call = Call(upstream, upstream.quirks, account.url("/models"), account.headers, None, convert=note)
    attempt = (await _send(call, _LISTING_SECONDS)).attempt
    if attempt.status is None:
        raise NotSetUp("Docker Model Runner is not running, or cannot be reached")
    if attempt.failure:
        raise NotSetUp(f"Docker Model Runner gave no list of its models (status {attempt.status})")
    if _image_name(upstream.model) not in present:
        raise NotSetUp("Docker Model Runner does not have this model; get it with docker model pull")


async def _send(call: Call, seconds: float) -> Exchange:
    exchange = Exchange(Attempt(call), BudgetedTransport())
    try:
        await exchange.attempt.run(exchange.transport, Timeouts(whole=seconds))
    finally:
        await exchange.transport.close()
    return exchange


def _without_message_quirks(quirks: Quirks) -> Quirks:
    return structs.replace(
        quirks,
        merge_messages=False,
        late_system="keep",
        leading_system="keep",
        developer_role="keep",
        assistant_after_tools=False,
        set_fields=without(quirks.set_fields, *_PROBE_FIELDS),  # or a quirk could raise what a probe costs
    )


def _image_name(model: str) -> str:
    """Docker takes smollm2, ai/smollm2 and docker.io/ai/smollm2:latest for one model."""
    name = re.sub(r"^(docker\.io/)?(ai/)?|:latest$", "", model.lower())
    return re.sub(r"^hf\.co/", "huggingface.co/", name)
