"""The probe's requests, on the path that live traffic takes. There is no attempt loop here, and so no repair."""

import re
from dataclasses import dataclass

from django.conf import settings
from msgspec import structs

from evidence.probes.scenarios import Scenario
from evidence.probes.targets import ProbeTarget
from evidence.probes.transport import BudgetedTransport
from providers.attempt import Attempt, Timeouts
from providers.call import generation
from providers.connection_test import list_models
from providers.empty_turns import EMPTY_CHECK
from providers.secrets import WrongSecretKey
from providers.upstream import Account, Upstream
from providers.wire.json import without
from providers.wire.protocols import CHAT
from providers.wire.quirks import Quirks
from providers.wire.request import Request

_KEY_HEADERS = {"authorization", "api-key", "x-api-key", "x-goog-api-key"}
_PROBE_FIELDS = ("model", "messages", "stream", "max_tokens", "max_completion_tokens", "temperature", "n")


class NotSetUp(Exception):
    """The target cannot be asked, and no inference request was sent."""


@dataclass(frozen=True)
class ProbeCall:
    attempt: Attempt
    transport: BudgetedTransport


def set_up(target: ProbeTarget) -> Upstream:
    """The upstream to probe. This is the only place where the probe decrypts a credential."""
    connection = target.connection
    if connection is None:
        raise NotSetUp(f"there is no connection to {target.provider.name}")
    if not connection.enabled:
        raise NotSetUp("the connection is disabled")
    try:
        account = Account(connection, connection.profiles.filter(name=target.model))
    except WrongSecretKey:
        raise NotSetUp("the credential was stored under another secret key") from None
    if target.provider.needs_key and account.auth is None and _KEY_HEADERS.isdisjoint(account.headers):
        raise NotSetUp("the connection has no credential")
    return account.upstream(target.model)


async def ask(upstream: Upstream, scenario: Scenario, *, merged: bool) -> ProbeCall:
    request = Request.read(CHAT, scenario.body(upstream.model, merged=merged), stream=True)
    attempt = Attempt(generation(request, upstream, _without_message_quirks(upstream.quirks)))
    async with BudgetedTransport() as transport:
        await attempt.run(transport, Timeouts(whole=settings.PROBE_TIMEOUT_SECONDS), [EMPTY_CHECK])
    return ProbeCall(attempt, transport)


async def check_model_is_present(upstream: Upstream) -> None:
    """Raises NotSetUp unless Docker Model Runner lists the model, which it would otherwise pull."""
    async with BudgetedTransport() as transport:
        listing = await list_models(transport, upstream.account)
    if listing.status is None:
        raise NotSetUp("Docker Model Runner is not running, or cannot be reached")
    if not listing.ok:
        raise NotSetUp(f"Docker Model Runner gave no list of its models (status {listing.status})")
    if _image_name(upstream.model) not in map(_image_name, listing.models):
        raise NotSetUp("Docker Model Runner does not have this model; get it with docker model pull")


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
    """One spelling of a model's name. Docker takes smollm2, ai/smollm2 and docker.io/ai/smollm2:latest alike."""
    name = re.sub(r"^(docker\.io/)?(ai/)?|:latest$", "", model.lower())
    return re.sub(r"^hf\.co/", "huggingface.co/", name)
