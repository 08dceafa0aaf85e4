import django.core.validators
from django.db import migrations, models

import providers.rules


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="ClientKey",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=100, unique=True, validators=[providers.rules.one_line])),
                ("secret_hash", models.CharField(editable=False, max_length=64, unique=True)),
                (
                    "hint",
                    models.CharField(
                        editable=False, help_text="Enough of the secret to recognise it by.", max_length=12
                    ),
                ),
                (
                    "models",
                    models.JSONField(
                        blank=True,
                        default=list,
                        help_text="Combos, connection/model or provider/model; connection/* allows all its models. Empty allows all.",
                        verbose_name="allowed models",
                    ),
                ),
                (
                    "requests_per_minute",
                    models.PositiveIntegerField(
                        blank=True, null=True, validators=[django.core.validators.MinValueValidator(1)]
                    ),
                ),
                (
                    "tokens_per_minute",
                    models.PositiveIntegerField(
                        blank=True, null=True, validators=[django.core.validators.MinValueValidator(1)]
                    ),
                ),
                (
                    "budget_usd",
                    models.FloatField(
                        blank=True,
                        help_text="A key with a budget can use only models whose price is known.",
                        null=True,
                        validators=[providers.rules.finite, django.core.validators.MinValueValidator(0)],
                        verbose_name="budget (USD)",
                    ),
                ),
                (
                    "budget_period",
                    models.CharField(
                        choices=[("day", "Per day (UTC)"), ("month", "Per month (UTC)"), ("total", "In total")],
                        default="month",
                        max_length=10,
                    ),
                ),
                ("expires_at", models.DateTimeField(blank=True, null=True)),
                ("revoked", models.BooleanField(default=False)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Remembered",
            fields=[
                ("key", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("encrypted", models.TextField()),
                ("expires_at", models.DateTimeField(db_index=True)),
            ],
            options={
                "default_permissions": (),
            },
        ),
    ]
