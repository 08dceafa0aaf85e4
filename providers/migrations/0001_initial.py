import django.core.validators
import django.db.models.deletion
from django.db import migrations, models

import providers.models
import providers.rules


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Connection",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "name",
                    models.CharField(
                        help_text="Clients and combos call its models as name/model.",
                        max_length=100,
                        unique=True,
                        validators=[providers.rules.routing_name],
                    ),
                ),
                ("provider", models.CharField(choices=providers.models.provider_choices, max_length=40)),
                (
                    "protocol",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("chat", "Chat Completions"),
                            ("responses", "Responses"),
                            ("messages", "Messages"),
                            ("gemini", "Gemini"),
                        ],
                        help_text="Leave empty for the provider's usual one.",
                        max_length=20,
                    ),
                ),
                (
                    "base_url",
                    models.CharField(
                        blank=True,
                        help_text="Leave empty for the provider's own.",
                        max_length=500,
                        verbose_name="base URL",
                    ),
                ),
                (
                    "auth",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("bearer", "Authorization: Bearer"),
                            ("x-api-key", "x-api-key"),
                            ("api-key", "api-key"),
                            ("x-goog-api-key", "x-goog-api-key"),
                        ],
                        help_text="Leave empty for the provider's usual header.",
                        max_length=20,
                        verbose_name="send the key as",
                    ),
                ),
                ("encrypted_api_key", models.TextField(blank=True, editable=False)),
                ("encrypted_headers", models.TextField(blank=True, editable=False)),
                ("quirks", models.JSONField(blank=True, default=dict)),
                ("enabled", models.BooleanField(default=True)),
                (
                    "listed_models",
                    models.JSONField(default=list, editable=False, help_text="As last fetched from the provider."),
                ),
                ("updated_at", models.DateTimeField(auto_now=True)),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Revision",
            fields=[
                ("name", models.CharField(max_length=20, primary_key=True, serialize=False)),
                ("value", models.BigIntegerField(default=0)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Cooldown",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("until", models.DateTimeField()),
                ("since", models.DateTimeField()),
                (
                    "level",
                    models.PositiveSmallIntegerField(default=0, help_text="How many times the wait has doubled."),
                ),
                ("binding", models.BooleanField(default=False, help_text="The upstream itself stated the wait.")),
                ("category", models.CharField(max_length=50)),
                ("reason", models.TextField()),
                (
                    "connection",
                    models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, to="providers.connection"),
                ),
            ],
            options={
                "ordering": ["-until"],
            },
        ),
        migrations.CreateModel(
            name="Lockout",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("until", models.DateTimeField()),
                ("since", models.DateTimeField()),
                (
                    "level",
                    models.PositiveSmallIntegerField(default=0, help_text="How many times the wait has doubled."),
                ),
                ("binding", models.BooleanField(default=False, help_text="The upstream itself stated the wait.")),
                ("category", models.CharField(max_length=50)),
                ("reason", models.TextField()),
                ("model", models.CharField(max_length=200)),
                (
                    "connection",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="providers.connection"),
                ),
            ],
            options={
                "ordering": ["-until"],
                "constraints": [models.UniqueConstraint(fields=("connection", "model"), name="one_lockout_per_model")],
            },
        ),
        migrations.CreateModel(
            name="ModelProfile",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=200, validators=[providers.rules.one_line], verbose_name="model")),
                (
                    "context_window",
                    models.PositiveIntegerField(
                        blank=True, null=True, validators=[django.core.validators.MinValueValidator(1)]
                    ),
                ),
                (
                    "max_output_tokens",
                    models.PositiveIntegerField(
                        blank=True, null=True, validators=[django.core.validators.MinValueValidator(1)]
                    ),
                ),
                (
                    "input_price",
                    models.FloatField(
                        blank=True,
                        help_text="USD per million tokens. ",
                        null=True,
                        validators=[providers.rules.finite, django.core.validators.MinValueValidator(0)],
                        verbose_name="input price",
                    ),
                ),
                (
                    "output_price",
                    models.FloatField(
                        blank=True,
                        help_text="USD per million tokens. ",
                        null=True,
                        validators=[providers.rules.finite, django.core.validators.MinValueValidator(0)],
                        verbose_name="output price",
                    ),
                ),
                (
                    "cache_read_price",
                    models.FloatField(
                        blank=True,
                        help_text="USD per million tokens. By default, the input price.",
                        null=True,
                        validators=[providers.rules.finite, django.core.validators.MinValueValidator(0)],
                        verbose_name="cache read price",
                    ),
                ),
                (
                    "cache_write_price",
                    models.FloatField(
                        blank=True,
                        help_text="USD per million tokens. By default, the input price.",
                        null=True,
                        validators=[providers.rules.finite, django.core.validators.MinValueValidator(0)],
                        verbose_name="cache write price",
                    ),
                ),
                ("quirks", models.JSONField(blank=True, default=dict)),
                (
                    "adopted_merge",
                    models.BooleanField(
                        editable=False, help_text="merge_messages, as adopted from a probe.", null=True
                    ),
                ),
                (
                    "adopted_run",
                    models.PositiveBigIntegerField(
                        editable=False, help_text="The probe run that it came from.", null=True
                    ),
                ),
                (
                    "connection",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="profiles", to="providers.connection"
                    ),
                ),
            ],
            options={
                "ordering": ["connection", "name"],
                "constraints": [models.UniqueConstraint(fields=("connection", "name"), name="one_profile_per_model")],
            },
        ),
    ]
