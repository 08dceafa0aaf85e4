import hashlib
import secrets

from django.core.validators import MinValueValidator
from django.db import models as db

from combos.validation import Directory
from gateway.validation import check_key
from providers.rules import finite, one_line


def hash_secret(secret: str) -> str:
    """A fast hash will do: generated secrets hold 192 random bits, and every request has one checked."""
    return hashlib.sha256(secret.encode()).hexdigest()


class ClientKey(db.Model):
    """What an application presents to the gateway. The log and spend know it by name."""

    class Period(db.TextChoices):
        DAY = "day", "Per day (UTC)"
        MONTH = "month", "Per month (UTC)"
        TOTAL = "total", "In total"

    name = db.CharField(max_length=100, unique=True, validators=[one_line])
    secret_hash = db.CharField(max_length=64, unique=True, editable=False)
    hint = db.CharField(max_length=12, editable=False, help_text="Enough of the secret to recognise it by.")
    models = db.JSONField(
        "allowed models",
        default=list,
        blank=True,
        help_text="Combos, connection/model or provider/model; connection/* allows all its models. Empty allows all.",
    )
    requests_per_minute = db.PositiveIntegerField(null=True, blank=True, validators=[MinValueValidator(1)])
    tokens_per_minute = db.PositiveIntegerField(null=True, blank=True, validators=[MinValueValidator(1)])
    budget_usd = db.FloatField(
        "budget (USD)",
        null=True,
        blank=True,
        validators=[finite, MinValueValidator(0)],
        help_text="A key with a budget can use only models whose price is known.",
    )
    budget_period = db.CharField(max_length=10, choices=Period, default=Period.MONTH)
    expires_at = db.DateTimeField(null=True, blank=True)
    revoked = db.BooleanField(default=False)
    created_at = db.DateTimeField(auto_now_add=True)

    directory: Directory | None = None  # what `models` is checked against, if not the stored names

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        self.models = [] if self.models is None else self.models
        check_key(self)

    def set_secret(self, secret: str | None = None) -> str:
        """Generates one if none is given. The caller shows it once; only its hash is kept."""
        secret = secret or f"tk-{secrets.token_hex(24)}"
        self.secret_hash = hash_secret(secret)
        self.hint = f"…{secret[-4:]}" if len(secret) >= 24 else ""
        return secret


class Remembered(db.Model):
    """An entry of `gateway.memory`, kept so that it survives a restart."""

    key = db.CharField(max_length=64, primary_key=True)
    encrypted = db.TextField()
    expires_at = db.DateTimeField(db_index=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.key
