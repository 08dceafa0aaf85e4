from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("gateway", "0002_retired_secrets_and_staff_tokens"),
    ]

    operations = [
        migrations.AddField(
            model_name="remembered",
            name="owner",
            field=models.CharField(default="", max_length=200),
        ),
    ]
