"""Staff tokens and logins: a copy of the database holds none that works, and they end with the password."""

import re
from io import StringIO
from unittest.mock import patch

import pytest
from asgiref.sync import async_to_sync
from django.contrib.auth.hashers import PBKDF2PasswordHasher
from django.contrib.auth.models import User
from django.core.management import call_command
from django.test import Client

from gateway.models import ClientKey
from gateway.sessions import SessionStore

PASSWORD, NEW = "made-up-password", "another-made-up-password"


@pytest.fixture
def ada(db):
    return User.objects.create_superuser("ada", password=PASSWORD)


def run(*command):
    call_command(*command, stdout=(output := StringIO()))
    return output.getvalue()


def new_token(*options):
    return run("drf_create_token", "ada", *options).split(" ")[2]


def works(token):
    return Client(headers={"authorization": f"Bearer {token}"}).get("/api/combos/").status_code == 200


def opens_a_login(cookie):
    client = Client()
    client.cookies["sessionid"] = cookie
    return client.get("/api/combos/").status_code == 200


def test_the_command_leaves_earlier_tokens_working_unless_it_resets(ada):
    first, second = new_token(), new_token()
    assert works(first) and works(second)
    third = new_token("-r")
    assert [works(token) for token in (first, second, third)] == [False, False, True]


def test_nothing_in_a_copy_of_the_database_is_a_credential(ada, client):
    client.force_login(ada)
    key = ClientKey(name="app")
    secrets = token, cookie, _ = new_token(), client.cookies["sessionid"].value, key.set_secret()
    key.save()
    assert works(token) and opens_a_login(cookie)
    dump = run("dumpdata", "-e", "auth.permission", "-e", "contenttypes")
    assert not [secret for secret in secrets if secret in dump]
    candidates = re.findall(r"\w{32,}", dump)
    assert len(candidates) >= 3
    assert not [word for word in candidates if works(word) or opens_a_login(word)]


def test_a_cookie_ends_at_logout(ada, client):
    client.force_login(ada)
    cookie = client.cookies["sessionid"].value
    assert async_to_sync(SessionStore(cookie).aget)("_auth_user_id") == str(ada.pk)
    client.post("/admin/logout/")
    assert not opens_a_login(cookie)


def by_command(client, user):
    with patch("getpass.getpass", return_value=NEW):
        run("changepassword", "ada")


RESETS = {
    "own": lambda client, user: client.post(
        "/admin/password_change/", {"old_password": PASSWORD, "new_password1": NEW, "new_password2": NEW}
    ),
    "by an administrator": lambda client, user: client.post(
        f"/admin/auth/user/{user.pk}/password/", {"usable_password": "true", "password1": NEW, "password2": NEW}
    ),
    "switched off": lambda client, user: client.post(
        f"/admin/auth/user/{user.pk}/password/", {"usable_password": "false", "unset-password": "1"}
    ),
    "by command": by_command,
}


@pytest.mark.parametrize("route", RESETS)
def test_tokens_end_with_the_password(ada, client, route, django_user_model):
    django_user_model.objects.create_superuser("spare", password=PASSWORD)  # the last one may not lose their password
    client.force_login(ada)
    token = new_token()
    RESETS[route](client, ada)
    assert not works(token)


def test_the_password_pages_say_so(ada, client):
    client.force_login(ada)
    for path in ("/admin/password_change/", f"/admin/auth/user/{ada.pk}/password/"):
        assert "API tokens." in client.get(path).text


def test_a_stronger_hash_of_the_same_password_ends_nothing(ada, settings):
    settings.PASSWORD_HASHERS = [*settings.PASSWORD_HASHERS, "django.contrib.auth.hashers.PBKDF2PasswordHasher"]
    token, weak = new_token(), PBKDF2PasswordHasher().encode(PASSWORD, "salt", iterations=1)
    User.objects.update(password=weak)
    assert User.objects.get().check_password(PASSWORD) and User.objects.get().password != weak
    assert works(token)


def test_a_deactivated_users_token_is_refused(ada):
    token = new_token()
    User.objects.update(is_active=False)
    assert not works(token)
