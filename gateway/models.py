import hashlib
import secrets

from django.core.exceptions import ValidationError
from django.core.validators import MinValueValidator
from django.db import models as db

from combos.models import stored_directory
from combos.validation import Directory
from providers.rules import Problems, finite, one_line, stored


def hash_secret(secret: str) -> str:
    """The form in which a secret is stored. A fast hash will do, since generated secrets hold 192 random bits."""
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
        problems, before = Problems(), stored(self)
        with problems.of("name"):
            if before and before.name != self.name:
                raise ValidationError("A key cannot be renamed, since its spend is recorded under its name.")
        with problems.of("models"):
            _check_allowed_models(self.models, before.models if before else [], self.directory)
        problems.raise_any()

    def set_secret(self, secret: str | None = None) -> str:
        """Stores a secret's hash, generating the secret if none is given. Returns it, to be shown once."""
        secret = secret or f"tk-{secrets.token_hex(24)}"
        self.secret_hash = hash_secret(secret)
        self.hint = f"…{secret[-4:]}" if len(secret) >= 24 else ""
        return secret


def _check_allowed_models(models: object, earlier: list[str], directory: Directory | None) -> None:
    if not isinstance(models, list) or not all(isinstance(model, str) for model in models):
        raise ValidationError("Give a list of names.")
    # A name whose combo has since been deleted may stay: dropping the last one would open the key to every model.
    if added := [model for model in models if model not in earlier]:
        directory = directory or stored_directory()
        if messages := [problem for model in added if (problem := _problem_with(model, directory))]:
            raise ValidationError(messages)


def _problem_with(model: str, directory: Directory) -> str | None:
    if model.endswith("*") and model.partition("/")[2] != "*":
        return "The only wildcard is connection/*. To allow every model, leave the list empty."
    return directory.problem_with(model)


class Remembered(db.Model):
    """An entry of `gateway.runtime.ttl_store`, kept so that it survives a restart."""

    key = db.CharField(max_length=64, primary_key=True)
    encrypted = db.TextField()
    expires_at = db.DateTimeField(db_index=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.key
