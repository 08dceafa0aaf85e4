import django.core.validators
import django.db.models.deletion
from django.db import migrations, models

import providers.rules


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Combo",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "name",
                    models.CharField(
                        help_text="What clients put in the model field.",
                        max_length=100,
                        unique=True,
                        validators=[providers.rules.routing_name],
                    ),
                ),
                (
                    "strategy",
                    models.CharField(
                        choices=[
                            ("priority", "Priority: in the listed order"),
                            ("round_robin", "Round robin: each in turn"),
                            ("weighted", "Weighted: drawn by weight"),
                            ("least_busy", "Least busy: fewest requests in flight"),
                            ("fastest", "Fastest: lowest recent time to first token"),
                            ("cheapest", "Cheapest: lowest estimated price"),
                        ],
                        default="priority",
                        help_text="Picks the first target to try. The others follow as fallbacks.",
                        max_length=20,
                    ),
                ),
                (
                    "max_attempts",
                    models.PositiveSmallIntegerField(
                        blank=True,
                        help_text="Upstream requests for one client request, of every kind. Empty means 8, or 3 with reask.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(100),
                        ],
                    ),
                ),
                (
                    "retries",
                    models.PositiveSmallIntegerField(
                        default=1,
                        help_text="Further tries on the same target after a server error, a reset or a cut reply.",
                        validators=[django.core.validators.MaxValueValidator(100)],
                    ),
                ),
                (
                    "patience",
                    models.FloatField(
                        default=0,
                        help_text="Seconds. Stay with a rate-limited target if it asks for no longer a wait than this.",
                        validators=[
                            providers.rules.finite,
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(86400),
                        ],
                    ),
                ),
                (
                    "max_wait",
                    models.FloatField(
                        default=10,
                        help_text="Seconds. How long to wait when every target has asked for a wait.",
                        validators=[
                            providers.rules.finite,
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(86400),
                        ],
                    ),
                ),
                (
                    "first_token_timeout",
                    models.FloatField(
                        default=180,
                        help_text="Seconds until a stream's first content, while another target remains.",
                        validators=[
                            providers.rules.finite,
                            django.core.validators.MinValueValidator(0.01),
                            django.core.validators.MaxValueValidator(86400),
                        ],
                    ),
                ),
                (
                    "idle_timeout",
                    models.FloatField(
                        default=300,
                        help_text="Seconds of silence in a stream, from the upstream or from a client that stops reading.",
                        validators=[
                            providers.rules.finite,
                            django.core.validators.MinValueValidator(0.01),
                            django.core.validators.MaxValueValidator(86400),
                        ],
                    ),
                ),
                (
                    "timeout",
                    models.FloatField(
                        default=600,
                        help_text="Seconds for a reply that is not streamed.",
                        validators=[
                            providers.rules.finite,
                            django.core.validators.MinValueValidator(0.01),
                            django.core.validators.MaxValueValidator(86400),
                        ],
                    ),
                ),
                (
                    "delivery",
                    models.CharField(
                        choices=[
                            ("live", "Live: relay the stream as it comes"),
                            ("whole", "Whole: hold the reply until it is complete"),
                        ],
                        default="live",
                        help_text="Whole lets another attempt rescue a stream that is cut midway. It suits agents and batch jobs.",
                        max_length=10,
                    ),
                ),
                (
                    "sticky",
                    models.BooleanField(
                        default=True,
                        help_text="Keep a conversation on one target and connection, so that prompt caches hit.",
                    ),
                ),
                (
                    "reask_template",
                    models.TextField(
                        blank=True,
                        help_text="When a reply breaks the request's JSON schema, send it back with this message and ask again. {error_message} and {output_content} are filled in. Empty means that an invalid reply is an error at once.",
                    ),
                ),
                (
                    "attempt_overrides",
                    models.JSONField(
                        blank=True,
                        default=list,
                        help_text='Sampling settings for the second attempt, the third, and so on: [{"temperature": 0.3}]. The last carries forward.',
                    ),
                ),
                (
                    "retry_empty",
                    models.BooleanField(
                        default=False,
                        help_text="After an empty reply, try the same target once more before moving on. A normal silent turn from a vendor's own endpoint is a valid answer, and is never repeated.",
                    ),
                ),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Target",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("position", models.PositiveIntegerField(default=0)),
                (
                    "target",
                    models.CharField(help_text="connection/model, provider/model, or another combo.", max_length=301),
                ),
                (
                    "weight",
                    models.PositiveIntegerField(
                        default=1, help_text="For the weighted strategy. 0 means fallback only."
                    ),
                ),
                (
                    "combo",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="targets", to="combos.combo"
                    ),
                ),
            ],
            options={
                "ordering": ["position", "id"],
            },
        ),
    ]
