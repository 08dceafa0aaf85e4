"""A row that is damaged, or that a later version wrote, is skipped alone and reported."""

import pytest
from django.contrib.auth.models import User
from django.db import connection as database
from django.test import Client
from django.utils import timezone

from gateway.config import apply_config
from gateway.models import ClientKey
from gateway.server.secret_key import check_secret_key
from providers.models import Connection, Cooldown, Revision
from tests.support.gateway import KEY, connection

OTHER, LEAKED = "tk-made-up-other-0123456789", "tk-made-up-leaked-0123456789"
DAMAGE = [
    ("providers_connection", "provider = 'from-the-future'"),
    ("providers_connection", "protocol = 'from-the-future'"),
    ("providers_connection", "auth = 'from-the-future'"),
    ("providers_connection", """quirks = '{"from_the_future": true}'"""),
    ("providers_connection", "encrypted_api_key = 'damaged'"),
    ("providers_connection", "encrypted_headers = 'dämaged'"),
    ("providers_connection", "listed_models = '7'"),
    ("providers_connection", "base_url = 'http://[damaged'"),
    ("providers_modelprofile", """quirks = '{"late_system": "from-the-future"}'"""),
    ("providers_modelprofile", "input_price = 'free'"),
    ("combos_combo", "strategy = 'from-the-future'"),
    ("combos_combo", """attempt_overrides = '[{"from_the_future": 1}]'"""),
    ("combos_target", "weight = 'heavy'"),
    ("gateway_clientkey", "budget_period = 'fortnight'"),
    ("gateway_clientkey", """models = '{"only": "smart"}'"""),
    ("gateway_clientkey", "models = '[7]'"),
    ("gateway_clientkey", "expires_at = '2027-13-45 00:00:00'"),
]


def set_up(upstream):
    """The row with the highest id in each table is the one to damage."""
    return {
        "connections": [connection("a", upstream), connection("odd", upstream, models={"m": {"input_price": 1}})],
        "combos": [{"name": "smart", "targets": ["a/m", "odd/m"]}, {"name": "odd", "targets": ["a/m", "a/n"]}],
        "keys": [{"name": name, "secret": key} for name, key in {"tests": KEY, "leaked": LEAKED, "odd": OTHER}.items()],
    }


def damage(table, change):
    with database.cursor() as cursor:
        cursor.execute(f"UPDATE {table} SET {change} WHERE id = (SELECT max(id) FROM {table})")


def revoke_leaked():
    key = ClientKey.objects.get(name="leaked")
    key.revoked = True
    key.save()


@pytest.fixture
def admin(shared_db):
    client = Client()
    client.force_login(User.objects.create_superuser("admin"))
    return client


@pytest.mark.parametrize(("table", "change"), DAMAGE)
def test_all_else_goes_on(gateway, upstream, admin, table, change):
    gateway.configure(**set_up(upstream))
    check_secret_key()
    damage(table, change)
    revoke_leaked()
    check_secret_key()  # so the next start succeeds too
    gateway.sync()
    statuses = [gateway.client(key=key).post("smart").status_code for key in (KEY, LEAKED, OTHER)]
    assert statuses == [200, 401, 401 if table == "gateway_clientkey" else 200]
    assert admin.get("/admin/").text.count("cannot be read") == 1
    assert "turnout_unreadable_rows 1.0" in admin.get("/metrics").text
    if "future" in change or "fortnight" in change:  # what a later version wrote can be seen, and so mended
        lists = ["/admin/providers/connection/", "/admin/providers/modelprofile/", "/admin/combos/combo/"]
        for path in [*lists, "/admin/gateway/clientkey/", "/api/connections/", "/api/combos/", "/api/keys/"]:
            assert admin.get(path).status_code == 200


@pytest.mark.parametrize("change", ["provider = 'later'", "protocol = 'later'", "encrypted_api_key = 'damaged'"])
def test_a_connection_is_named_in_the_log_and_can_be_seen_and_mended(gateway, upstream, admin, caplog, change):
    gateway.configure(**(config := set_up(upstream)))
    Connection.objects.filter(name="odd").update(name=(name := f"odd-{change.split()[0]}"))
    damage("providers_connection", change)
    for _ in range(2):
        Revision.bump(Revision.CONFIG)
        gateway.sync()
    assert caplog.text.count(f"The connection '{name}' cannot be read") == 1
    page = f"/admin/providers/connection/{Connection.objects.get(name=name).pk}/change/"
    for path in ("/admin/providers/connection/", page, "/api/connections/"):
        assert admin.get(path).status_code == 200
    apply_config({"connections": [config["connections"][1] | {"name": name}]})
    gateway.sync()
    assert gateway.client().post(f"{name}/m").status_code == 200
    assert "cannot be read" not in admin.get("/admin/").text


def test_a_hold_of_an_unknown_category_stops_nothing(gateway, upstream):
    gateway.configure(**set_up(upstream))
    now, odd = timezone.now(), Connection.objects.get(name="odd")
    Cooldown.objects.create(connection=odd, since=now, until=now, category="from-the-future")
    gateway.restart()
    assert gateway.client().post("smart").status_code == 200
