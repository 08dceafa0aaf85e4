import django.core.validators
from django.db import migrations, models

import providers.rules


def dismiss_earlier_runs(apps, schema_editor):
    """Only the last run had a notice on the dashboard, and the others must not all get one now."""
    ended = apps.get_model("evidence", "ProbeRun").objects.filter(finished_at__isnull=False)
    if last := ended.order_by("id").last():
        ended.exclude(pk=last.pk).update(dismissed=True)


class Migration(migrations.Migration):
    dependencies = [
        ("evidence", "0003_searchable_ids"),
    ]

    operations = [
        migrations.AddField(
            model_name="proberesult",
            name="context_window",
            field=models.PositiveIntegerField(help_text="In tokens, as the scenario context found it.", null=True),
        ),
        migrations.AddField(
            model_name="proberesult",
            name="cost_usd",
            field=models.FloatField(help_text="Empty if the model has no price, or nothing was sent.", null=True),
        ),
        migrations.AddField(
            model_name="proberesult",
            name="kind",
            field=models.CharField(
                choices=[("merge", "Merge"), ("capabilities", "Capabilities")], default="merge", max_length=20
            ),
        ),
        migrations.AddField(
            model_name="proberun",
            name="adopt",
            field=models.CharField(choices=[("manual", "Manual"), ("auto", "Auto")], default="manual", max_length=10),
        ),
        migrations.AddField(
            model_name="proberun",
            name="cancelled_by",
            field=models.CharField(blank=True, default="", max_length=150),
        ),
        migrations.AddField(
            model_name="proberun",
            name="changes",
            field=models.JSONField(default=list, help_text="The findings that changed, and those that it adopted."),
        ),
        migrations.AddField(
            model_name="proberun",
            name="dismissed",
            field=models.BooleanField(default=False, help_text="Its notices are off the dashboard."),
        ),
        migrations.AddField(
            model_name="proberun",
            name="kind",
            field=models.CharField(
                choices=[("merge", "Merge"), ("capabilities", "Capabilities")], default="merge", max_length=20
            ),
        ),
        migrations.AddField(
            model_name="proberun",
            name="max_cost_usd",
            field=models.FloatField(blank=True, help_text="The limit for each target, in a capability run.", null=True),
        ),
        migrations.AddField(
            model_name="proberun",
            name="most_cost_usd",
            field=models.FloatField(
                blank=True,
                help_text="The most that it can cost. Empty before it starts, or if a price is unknown.",
                null=True,
            ),
        ),
        migrations.AddField(
            model_name="proberun",
            name="step",
            field=models.TextField(blank=True, default="", help_text="The request under way."),
        ),
        migrations.AddField(
            model_name="probeschedule",
            name="adopt",
            field=models.CharField(
                choices=[("manual", "Manual"), ("auto", "Auto")],
                default="manual",
                help_text="With auto, a capability finding changes the model's settings once two runs agree.",
                max_length=10,
            ),
        ),
        migrations.AddField(
            model_name="probeschedule",
            name="kind",
            field=models.CharField(
                choices=[("merge", "Merge"), ("capabilities", "Capabilities")],
                default="merge",
                help_text="Merge: whether adjacent messages must be joined. Capabilities: tools, schemas, images and the context window.",
                max_length=20,
            ),
        ),
        migrations.AddField(
            model_name="probeschedule",
            name="max_cost_usd",
            field=models.FloatField(
                default=0.25,
                help_text="The most that one capability run may spend on each target.",
                validators=[providers.rules.finite, django.core.validators.MinValueValidator(0)],
                verbose_name="max cost (USD)",
            ),
        ),
        migrations.AlterField(
            model_name="proberesult",
            name="outcome",
            field=models.CharField(
                choices=[
                    ("accepted", "Accepted"),
                    ("role_rejected", "Roles rejected"),
                    ("auth_rejected", "Credential rejected"),
                    ("rate_limited", "Rate limited"),
                    ("empty", "Empty"),
                    ("timeout", "Timed out"),
                    ("endpoint_error", "Endpoint error"),
                    ("not_applicable", "Not applicable"),
                    ("setup_error", "Set-up error"),
                    ("supported", "Supported"),
                    ("rejected", "Rejected"),
                    ("ignored", "Ignored"),
                    ("failed", "Failed"),
                    ("inconclusive", "Inconclusive"),
                ],
                max_length=20,
            ),
        ),
        migrations.AlterField(
            model_name="proberesult",
            name="variant",
            field=models.CharField(
                blank=True, choices=[("preserve", "Preserve"), ("merge_system_user", "Merge")], max_length=20
            ),
        ),
        migrations.AlterField(
            model_name="proberun",
            name="message",
            field=models.TextField(blank=True, help_text="Why it did not finish, or which targets gave no answer."),
        ),
        migrations.AlterField(
            model_name="proberun",
            name="status",
            field=models.CharField(
                choices=[
                    ("queued", "Queued"),
                    ("running", "Running"),
                    ("finished", "Finished"),
                    ("skipped", "Skipped"),
                    ("refused", "Refused"),
                    ("failed", "Failed"),
                    ("died", "Worker died"),
                    ("cancelled", "Cancelled"),
                ],
                db_index=True,
                default="queued",
                max_length=10,
            ),
        ),
        migrations.AlterField(
            model_name="probeschedule",
            name="targets",
            field=models.JSONField(blank=True, default=list, help_text="Each is provider/model or connection/model."),
        ),
        migrations.RunPython(dismiss_earlier_runs, migrations.RunPython.noop),
    ]
