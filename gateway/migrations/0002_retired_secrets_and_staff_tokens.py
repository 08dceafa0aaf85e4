import hashlib

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


def retire_revoked_secrets(apps, schema_editor):
    retired = apps.get_model("gateway", "RetiredSecret")
    revoked = apps.get_model("gateway", "ClientKey").objects.filter(revoked=True)
    retired.objects.bulk_create(retired(secret_hash=key.secret_hash) for key in revoked)


def hash_tokens(apps, schema_editor):
    """Takes over from Django REST framework's table, which holds each token as it is."""
    connection = schema_editor.connection
    if "authtoken_token" not in connection.introspection.table_names():
        return
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.execute("PRAGMA secure_delete = ON")  # or the tokens would stay in the file's free pages
        cursor.execute('SELECT "key" FROM authtoken_token')
        for (secret,) in cursor.fetchall():
            cursor.execute(
                "INSERT INTO gateway_stafftoken (user_id, secret_hash, hint, created_at) "
                'SELECT user_id, %s, %s, created FROM authtoken_token WHERE "key" = %s',
                [hashlib.sha256(secret.encode()).hexdigest(), f"…{secret[-4:]}", secret],
            )
        cursor.execute("DROP TABLE authtoken_token")
    apps.get_model("sessions", "Session").objects.all().delete()  # each row's key is a working cookie
    _carry_permissions(apps)


def _carry_permissions(apps):
    content_types, permissions = apps.get_model("contenttypes", "ContentType"), apps.get_model("auth", "Permission")
    tokens, _ = content_types.objects.get_or_create(app_label="gateway", model="stafftoken")

    def permission(codename, name):
        return permissions.objects.get_or_create(content_type=tokens, codename=codename, defaults={"name": name})[0]

    for old, new in [("add", "add"), ("delete", "delete"), ("view", "view"), ("change", "view")]:
        successor = permission(f"{new}_stafftoken", f"Can {new} API token")
        for earlier in permissions.objects.filter(content_type__app_label="authtoken", codename=f"{old}_tokenproxy"):
            successor.user_set.add(*earlier.user_set.all())
            successor.group_set.add(*earlier.group_set.all())
    holders = apps.get_model("gateway", "StaffToken").objects.values_list("user", flat=True)
    permission("view_metrics", "Can view metrics").user_set.add(*holders)
    permissions.objects.filter(content_type__app_label="authtoken").delete()


class Migration(migrations.Migration):
    dependencies = [
        ("gateway", "0001_initial"),
        ("auth", "0012_alter_user_first_name_max_length"),
        ("contenttypes", "0002_remove_content_type_name"),
        ("sessions", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="RetiredSecret",
            fields=[("secret_hash", models.CharField(max_length=64, primary_key=True, serialize=False))],
            options={"default_permissions": ()},
        ),
        migrations.CreateModel(
            name="StaffToken",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("secret_hash", models.CharField(editable=False, max_length=64, unique=True)),
                ("hint", models.CharField(editable=False, max_length=12, verbose_name="ends in")),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="tokens", to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
            options={
                "verbose_name": "API token",
                "permissions": [("view_metrics", "Can view metrics")],
                "default_permissions": ("add", "delete", "view"),
            },
        ),
        migrations.RunPython(retire_revoked_secrets),
        migrations.RunPython(hash_tokens),
    ]
