import enum
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import msgspec
from django.core.exceptions import ValidationError
from django.core.validators import MinValueValidator
from django.db import models, transaction
from django.dispatch import Signal
from yarl import URL

from providers.auth import credentials
from providers.catalog import CATALOG, Provider
from providers.rules import Problems, finite, one_line, routing_name, stored
from providers.secrets import decrypt, encrypt
from providers.urls import api_root
from providers.validation import (
    check_base_url,
    check_credential,
    check_headers,
    check_project,
    check_quirks,
    check_region,
    decrypted,
)
from providers.wire.protocols import PROTOCOLS

# Sent with the stored `row` when it is about to get another name. Whatever refers to it may raise ValidationError.
renaming = Signal()

_put_off_bumps: ContextVar[set[str] | None] = ContextVar("put_off_bumps", default=None)


class Revision(models.Model):
    """A counter that moves in the same transaction as the rows it stands for. Every process polls it."""

    CONFIG, HOLDS, REPAIRS, WINDOWS = "config", "holds", "repairs", "windows"

    name = models.CharField(max_length=20, primary_key=True)
    value = models.BigIntegerField(default=0)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"{self.name} {self.value}"

    @classmethod
    def bump(cls, name: str) -> None:
        if (put_off := _put_off_bumps.get()) is not None:
            put_off.add(name)
        elif not cls.objects.filter(name=name).update(value=models.F("value") + 1):
            cls.objects.get_or_create(name=name)
            cls.bump(name)

    @classmethod
    @contextmanager
    def exclusive_edit(cls) -> Iterator[None]:
        """A transaction that waits for others of its kind, and moves each counter once however many rows change."""
        names: set[str] = set()
        with transaction.atomic():
            cls.objects.select_for_update().get_or_create(name=cls.CONFIG)
            token = _put_off_bumps.set(names)
            try:
                yield
            finally:
                _put_off_bumps.reset(token)
            for name in sorted(names):
                cls.bump(name)


def provider_choices() -> list[tuple[str, str]]:
    """The catalog's providers. It is a callable, so that a new entry needs no migration."""
    return [(provider.id, provider.name) for provider in CATALOG.values()]


def protocol_choices() -> list[tuple[str, str]]:
    return [(protocol.name, protocol.label) for protocol in PROTOCOLS.values()]


def _limit(help_text: str) -> "models.PositiveIntegerField[int | None, int | None]":
    return models.PositiveIntegerField(null=True, blank=True, validators=[MinValueValidator(1)], help_text=help_text)


class Limited(models.Model):
    """How much all keys together may send to a connection, or to one of its models."""

    LIMITS = ("requests_per_minute", "tokens_per_minute", "max_concurrency")

    requests_per_minute = _limit("Attempts in any 60 seconds.")
    tokens_per_minute = _limit("Input and output tokens in any 60 seconds.")
    max_concurrency = _limit("Attempts in flight at once.")

    class Meta:
        abstract = True


class Connection(Limited):
    """One account with one provider."""

    name = models.CharField(
        max_length=100,
        unique=True,
        validators=[routing_name],
        help_text="Clients and combos call its models as name/model.",
    )
    provider = models.CharField(max_length=40, choices=provider_choices)
    protocol = models.CharField(
        max_length=20,
        blank=True,
        choices=protocol_choices,
        help_text="Leave empty to let Turnout choose.",
    )
    base_url = models.CharField("base URL", max_length=500, blank=True, help_text="Leave empty for the provider's own.")
    region = models.CharField(max_length=40, blank=True, default="")
    project = models.CharField(max_length=100, blank=True, default="", help_text="The Google Cloud project's id.")
    auth = models.CharField(
        "send the key as",
        max_length=20,
        blank=True,
        choices=[
            ("bearer", "Authorization: Bearer"),
            ("x-api-key", "x-api-key"),
            ("api-key", "api-key"),
            ("x-goog-api-key", "x-goog-api-key"),
        ],
        help_text="Leave empty for the provider's usual header.",
    )
    encrypted_api_key = models.TextField(blank=True, editable=False)
    encrypted_headers = models.TextField(blank=True, editable=False)
    encrypted_credentials = models.TextField(blank=True, default="", editable=False)
    quirks = models.JSONField(default=dict, blank=True)
    enabled = models.BooleanField(default=True)
    listed_models = models.JSONField(default=list, editable=False, help_text="As last fetched from the provider.")
    updated_at = models.DateTimeField(auto_now=True)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        """Checks every field. Store `api_key`, `credentials` and `headers` first; errors come under those names."""
        self.base_url, self.region = self.base_url.strip(), self.region.lower()
        self.quirks = {} if self.quirks is None else self.quirks
        problems, before = Problems(), stored(self)
        provider = CATALOG.get(self.provider)
        with problems.of("quirks"):
            check_quirks(self.quirks)
        with problems.of("api_key"):
            check_credential(decrypted(self.read_api_key))
        with problems.of("headers"):
            # Another address may be a proxy that adds what the provider's own requires.
            check_headers(decrypted(self.read_headers), None if self.base_url else provider)
        with problems.of("name"):
            # The catalog grows. A connection made by hand for a provider that it lacked keeps that provider's name.
            is_exempt = self.base_url or (before and (before.name, before.provider) == (self.name, self.provider))
            if provider and self.name in CATALOG and self.name != provider.id and not is_exempt:
                raise ValidationError(f"{self.name!r} is a provider's id, which only its own connections may bear.")
            if before and before.name != self.name:
                renaming.send(Connection, row=before)
        if provider:
            with problems.of("protocol"):
                if self.protocol_name not in provider.protocols:
                    offered = ", ".join(provider.protocols)
                    raise ValidationError(f"{provider.name} offers only: {offered}. The provider 'custom' takes any.")
            with problems.of("base_url"):
                check_base_url(self.base_url, provider)
            with problems.of("region"):
                check_region(self.region, provider)
            with problems.of("project"):
                if not self.project and "project" in provider.location_fields:
                    self.project = credentials.project_in(decrypted(self.read_credentials))
                check_project(self.project, provider)
            has_address = problems.errors.keys().isdisjoint(("base_url", "region", "project"))
            with problems.of("credentials"):
                self._check_credentials(provider, has_address)
            if before and has_address and before._destination() != self._destination():
                self._demand_secrets_again(before, problems)
        problems.raise_any()

    @property
    def catalog_entry(self) -> Provider:
        """A bare entry stands in for a provider of a later version, so that the row can be seen and mended."""
        return CATALOG.get(self.provider) or Provider(self.provider, self.provider, "")

    @property
    def protocol_name(self) -> str:
        return self.protocol or self.catalog_entry.protocols[0]

    @property
    def api_root(self) -> str:
        if self.protocol_name not in PROTOCOLS:  # one of a later version
            return self.base_url
        return api_root(self.catalog_entry, self.protocol_name, self.base_url, self.region, self.project)

    # Methods rather than properties, so that nothing decrypts a credential by merely looking at a connection.

    def read_api_key(self) -> str:
        return decrypt(self.encrypted_api_key).decode() if self.encrypted_api_key else ""

    def store_api_key(self, api_key: str) -> None:
        api_key = api_key.strip()
        self.encrypted_api_key = encrypt(api_key.encode()) if api_key else ""

    def read_headers(self) -> dict[str, str]:
        return (
            msgspec.json.decode(decrypt(self.encrypted_headers), type=dict[str, str]) if self.encrypted_headers else {}
        )

    def store_headers(self, headers: dict[str, str]) -> None:
        headers = {name.strip(): value.strip() for name, value in headers.items()}
        self.encrypted_headers = encrypt(msgspec.json.encode(headers)) if headers else ""

    def read_credentials(self) -> credentials.Given:
        return msgspec.json.decode(decrypt(self.encrypted_credentials)) if self.encrypted_credentials else {}

    def store_credentials(self, given: credentials.Given) -> None:
        self.encrypted_credentials = encrypt(msgspec.json.encode(given)) if given else ""

    def _check_credentials(self, provider: Provider, has_address: bool) -> None:
        if parsed := credentials.parse(decrypted(self.read_credentials), provider):
            parsed.check()
            is_own = isinstance(parsed, credentials.Environment)
            if is_own and has_address and (obstacle := credentials.environment_obstacle(provider, self.api_root)):
                raise ValidationError(obstacle)
            if self.encrypted_api_key:
                raise ValidationError("A connection has either an api_key or credentials. Remove one of them.")

    def _destination(self) -> tuple[object, ...]:
        url = URL(self.api_root)
        return self.provider, url.scheme, url.raw_host, url.port, self.region

    def _demand_secrets_again(self, before: "Connection", problems: Problems) -> None:
        """Refuses a new host with the old secrets, which would let any editor send them to a server of their own.

        Encryption is salted, so a secret that was given again, even the same one, is stored as other text.
        """
        with problems.of("api_key"):
            if self.encrypted_api_key and self.encrypted_api_key == before.encrypted_api_key:
                raise ValidationError("The host or provider has changed, so give the credential again, or remove it.")
        with problems.of("credentials"):
            if self.encrypted_credentials and self.encrypted_credentials == before.encrypted_credentials:
                raise ValidationError("The host, region or provider has changed, so give the credentials again.")
        with problems.of("headers"):
            if self.encrypted_headers and self.encrypted_headers == before.encrypted_headers:
                raise ValidationError("The host or provider has changed, so give the headers again, or remove them.")


def _price(label: str, help_text: str = "") -> "models.FloatField[float | None, float | None]":
    return models.FloatField(
        label,
        null=True,
        blank=True,
        validators=[finite, MinValueValidator(0)],
        help_text=f"USD per million tokens. {help_text}",
    )


class ModelProfile(Limited):
    """What the operator knows of one model on one connection. Anything left empty comes from genai-prices."""

    connection = models.ForeignKey(Connection, models.CASCADE, related_name="profiles")
    name = models.CharField("model", max_length=200, validators=[one_line])
    base_model = models.CharField(
        max_length=200,
        blank=True,
        validators=[one_line],
        help_text="The model behind a deployment's name. It gives the price, the context window, "
        "and which other targets' embeddings are comparable.",
    )
    context_window = models.PositiveIntegerField(null=True, blank=True, validators=[MinValueValidator(1)])
    max_output_tokens = models.PositiveIntegerField(null=True, blank=True, validators=[MinValueValidator(1)])
    input_price = _price("input price")
    output_price = _price("output price")
    cache_read_price = _price("cache read price", "By default, the input price.")
    cache_write_price = _price("cache write price", "By default, the input price.")
    unit_price = models.FloatField(
        null=True,
        blank=True,
        validators=[finite, MinValueValidator(0)],
        help_text="For a model that is not priced by tokens: USD per image, per minute transcribed, per thousand "
        "characters spoken, or per rerank, moderation or completion.",
    )
    quirks = models.JSONField(default=dict, blank=True)
    adopted_merge = models.BooleanField(null=True, editable=False, help_text="merge_messages, as adopted from a probe.")
    adopted_run = models.PositiveBigIntegerField(
        null=True, editable=False, help_text="The probe run that it came from."
    )
    adopted_findings = models.JSONField(
        default=dict, editable=False, help_text="By scenario, the value adopted from a capability probe, and its run."
    )

    class Meta:
        ordering = ["connection", "name"]
        constraints = [models.UniqueConstraint(fields=["connection", "name"], name="one_profile_per_model")]

    def __str__(self) -> str:
        return f"{self.connection}/{self.name}"

    def clean(self) -> None:
        self.quirks = {} if self.quirks is None else self.quirks
        problems = Problems()
        with problems.of("quirks"):
            check_quirks(self.quirks)
        problems.raise_any()
        self._end_adoption_if_overruled()

    @property
    def has_adoptions(self) -> bool:
        return self.adopted_merge is not None or bool(self.adopted_findings)

    @property
    def adopted_quirks(self) -> dict[str, Any]:
        """The quirks that adoptions set outright. Adopted content is added to, or taken from, the operator's list."""
        quirks: dict[str, Any] = {} if self.adopted_merge is None else {"merge_messages": self.adopted_merge}
        if (takes_system := self.adopted("system")) is not None:
            quirks["leading_system"] = "keep" if takes_system else "as_user"
        return quirks

    def adopted(self, scenario: str) -> int | None:
        """The adopted window for `context`. For another scenario, whether the model supports it."""
        return self.adopted_findings[scenario]["value"] if scenario in self.adopted_findings else None

    def _end_adoption_if_overruled(self) -> None:
        """Drops an adopted override if the operator has since given its setting a value, or changed the model."""
        if not self.has_adoptions or (before := stored(self)) is None:
            return
        moved = (before.connection_id, before.name) != (self.connection_id, self.name)
        now, was = (row.quirks | {"context_window": row.context_window} for row in (self, before))

        def is_overruled(setting: str) -> bool:
            return moved or now.get(setting) not in (None, was.get(setting))

        if is_overruled("merge_messages"):
            self.adopted_merge = self.adopted_run = None
        self.adopted_findings = {
            scenario: adopted
            for scenario, adopted in self.adopted_findings.items()
            if not is_overruled(ADOPTED_SETTINGS.get(scenario, ""))
        }


# The setting that a finding of each capability scenario overrides.
ADOPTED_SETTINGS = {
    "system": "leading_system",
    "tools": "unsupported_content",
    "image": "unsupported_content",
    "context": "context_window",
}


class QuirkSource(enum.Enum):
    CATALOG = enum.auto()
    CONNECTION = enum.auto()
    MODEL = enum.auto()
    PROBE = enum.auto()


class QuirkSetting(NamedTuple):
    value: Any
    source: QuirkSource


def quirks_in_force(
    provider: Provider, of_connection: dict[str, Any], profile: ModelProfile, model: str
) -> dict[str, QuirkSetting]:
    """Each quirk that is set for a model, and where. A source overrides those listed before it in `QuirkSource`."""
    of_catalog = provider.quirks_for(profile.base_model or model)
    layers = zip(QuirkSource, (of_catalog, of_connection, profile.quirks, profile.adopted_quirks), strict=True)
    found = {name: QuirkSetting(value, source) for source, quirks in layers for name, value in quirks.items()}
    for content in ("tools", "image"):
        if (supported := profile.adopted(content)) is not None:
            listed = found["unsupported_content"].value if "unsupported_content" in found else ()
            others = [each for each in listed if each != content]
            found["unsupported_content"] = QuirkSetting(others if supported else [*others, content], QuirkSource.PROBE)
    return found


class StoredToken(models.Model):
    """The latest token issued for some credentials. It is apart from the connection, which a config file may reset."""

    key = models.CharField(max_length=64, primary_key=True, help_text="A digest of whom it was issued to.")
    encrypted = models.TextField(blank=True)
    expires_at = models.FloatField(default=0)
    claimed_until = models.FloatField(default=0, help_text="Until then, some process is renewing it.")

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"token {self.key[:8]}"


class HoldRow(models.Model):
    """A stored hold. It outlives `until`, keeping the back-off level, until a trial request succeeds."""

    until = models.DateTimeField()
    since = models.DateTimeField()
    level = models.PositiveSmallIntegerField(default=0, help_text="How many times the wait has doubled.")
    binding = models.BooleanField(default=False, help_text="The upstream itself stated the wait.")
    category = models.CharField(max_length=50)
    reason = models.TextField()

    class Meta:
        abstract = True


class Cooldown(HoldRow):
    """Holds a whole connection."""

    connection = models.OneToOneField(Connection, models.CASCADE)

    class Meta:
        ordering = ["-until"]

    def __str__(self) -> str:
        return str(self.connection)


class Lockout(HoldRow):
    """Holds one model on one connection, for every client key or for one."""

    connection = models.ForeignKey(Connection, models.CASCADE)
    model = models.CharField(max_length=200)
    key = models.CharField(
        max_length=200, blank=True, default="", help_text="The one client key that it holds. Empty for every key."
    )

    class Meta:
        ordering = ["-until"]
        constraints = [models.UniqueConstraint(fields=["connection", "model", "key"], name="one_lockout_per_key")]

    def __str__(self) -> str:
        return f"{self.connection}/{self.model}" + (f" for the key {self.key}" if self.key else "")


class LearnedRepair(models.Model):
    """A change to requests that a model's rejection asked for, and that worked."""

    connection = models.ForeignKey(Connection, models.CASCADE)
    model = models.CharField(max_length=200)
    key = models.CharField(max_length=200, blank=True, help_text="The client key that it is for. Empty for every key.")
    subject = models.CharField(max_length=32, help_text="A digest of what it changes.")
    repair = models.JSONField(default=dict)
    expires_at = models.DateTimeField(null=True, help_text="Empty once it is kept for good.")

    class Meta:
        ordering = ["connection", "model", "key", "id"]
        default_permissions = ("view", "change", "delete")
        constraints = [
            models.UniqueConstraint(fields=["connection", "model", "key", "subject"], name="one_repair_per_subject")
        ]

    def __str__(self) -> str:
        return f"a repair for {self.target}"

    @property
    def target(self) -> str:
        return f"{self.connection}/{self.model}"


class LearnedWindow(models.Model):
    """The context window that a model was caught cutting one key's prompt to."""

    connection = models.ForeignKey(Connection, models.CASCADE)
    model = models.CharField(max_length=200)
    key = models.CharField(max_length=200, help_text="The client key whose prompt was cut.")
    tokens = models.PositiveIntegerField()
    expires_at = models.DateTimeField()

    class Meta:
        ordering = ["connection", "model", "key"]
        default_permissions = ("view", "delete")
        constraints = [models.UniqueConstraint(fields=["connection", "model", "key"], name="one_window_per_key")]

    def __str__(self) -> str:
        return f"the window of {self.target}"

    @property
    def target(self) -> str:
        return f"{self.connection}/{self.model}"
