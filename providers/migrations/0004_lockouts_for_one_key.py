from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("providers", "0003_limits_and_base_model"),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="lockout",
            name="one_lockout_per_model",
        ),
        migrations.AddField(
            model_name="lockout",
            name="key",
            field=models.CharField(
                blank=True,
                default="",
                help_text="The one client key that it holds. Empty for every key.",
                max_length=200,
            ),
        ),
        migrations.AddConstraint(
            model_name="lockout",
            constraint=models.UniqueConstraint(fields=("connection", "model", "key"), name="one_lockout_per_key"),
        ),
    ]
