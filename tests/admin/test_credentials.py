"""Cloud credentials in the connection's form, its Test and Fetch models buttons, and the management API."""

import json

import pytest
from django.contrib.auth.models import User

from gateway.config import apply_config
from gateway.models import StaffToken
from providers.models import Connection
from tests.admin.pages import CONNECTIONS, Page, saved, submit
from tests.support.clouds import KINDS, SECRET_KEY
from tests.support.upstream import Error, Raw

WAYS = {"access_keys": "aws_keys", "role": "aws_keys", "client_secret": "oauth", "refresh_token": "oauth"}


def typed(cloud, kind):
    entry = cloud.connection("a", kind)
    credentials = entry.pop("credentials")
    fields = credentials if kind in WAYS else {"credentials": json.dumps(credentials, indent=2)}
    return entry | fields | {"sign_in": WAYS.get(kind, "google_file")}


def path(button="change"):
    return f"{CONNECTIONS}{Connection.objects.get().pk}/{button}/"


def press(admin, button, model=""):
    return Page(admin.post(path(button), {"model": model})).text


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_is_typed_tested_and_kept_but_never_shown(admin, cloud, kind):
    saved(admin, f"{CONNECTIONS}add/", **typed(cloud, kind))
    saved(admin, path(), max_concurrency=3)
    assert press(admin, "test", "m").startswith("Works POST")
    assert press(admin, "fetch").startswith("Works GET")
    assert "made-up" not in admin.get(path()).text + admin.get(path("history")).text
    assert not cloud.refused


def test_a_form_that_comes_back_shows_no_credentials_and_asks_for_them_again(admin, cloud):
    response = submit(admin, f"{CONNECTIONS}add/", **typed(cloud, "role") | {"access_key_id": SECRET_KEY})
    assert "made-up" not in response.text
    assert "Is it swapped with the secret?" in Page(response).text
    assert "Enter it once more" in Page(response).text
    assert "Fill in the credentials" in Page(admin.post(f"{CONNECTIONS}add/", Page(response).values)).text


def test_one_part_cannot_be_changed_without_the_secret(admin, cloud):
    apply_config({"connections": [cloud.connection("a", "client_secret")]})
    for change, words in [
        ({"token_url": "https://login.example", "client_id": "app"}, "Give client_secret or refresh_token"),
        ({"base_url": "https://proxy.example"}, "give the credentials again"),
        ({"sign_in": "api_key"}, "Give the API key that is to replace"),
    ]:
        assert words in Page(submit(admin, path(), **change)).text
    assert Connection.objects.get().read_credentials() == cloud.credentials("client_secret")


def test_another_way_to_sign_in_replaces_the_old_one(admin, cloud):
    apply_config({"connections": [cloud.connection("a", "access_keys")]})
    saved(admin, path(), sign_in="api_key", api_key="made-up-key")
    assert (Connection.objects.get().read_api_key(), Connection.objects.get().read_credentials()) == ("made-up-key", {})
    saved(admin, path(), **typed(cloud, "access_keys"))
    assert Connection.objects.get().read_api_key() == ""


def test_a_test_says_which_step_failed(admin, cloud):
    apply_config({"connections": [cloud.connection("a", "service_account")]})
    cloud.outage = Error(503)
    assert "Getting a token failed. The token endpoint gave no token (503" in press(admin, "test")
    cloud.outage = Raw({"error": "invalid_client", "error_description": "AADSTS7000215: made-up"}, 401)
    assert "refused the credentials (401, invalid_client AADSTS7000215)." in press(admin, "test", "m")
    cloud.outage = None
    assert press(admin, "test").startswith("Not proven")
    cloud.script(Error(500), endpoint="models")
    assert "Listing the models failed." in press(admin, "test")
    cloud.script(Error(403, "Permission denied."))
    assert "Generating a reply failed." in press(admin, "test", "m")


def test_an_account_that_may_call_models_but_not_list_them_works(admin, cloud):
    combos = [{"name": "smart", "targets": ["a/m"]}]
    apply_config({"connections": [cloud.connection("a", "access_keys")], "combos": combos})
    denied = {"message": "User is not authorized to perform: bedrock:ListFoundationModels"}
    cloud.script(Raw(denied, 403, headers={"x-amzn-errortype": "AccessDeniedException"}), endpoint="models")
    assert press(admin, "test").startswith("Works POST")


def test_wrong_keys_fail_the_test_with_no_model_named(admin, cloud):
    wrong = cloud.credentials("access_keys") | {"secret_access_key": "made-up-wrong"}
    apply_config({"connections": [cloud.connection("a", "access_keys", credentials=wrong)]})
    assert press(admin, "test").startswith("Failed GET")


def test_vertex_lists_the_models_of_both_publishers_that_can_be_called(admin, cloud):
    apply_config({"connections": [cloud.connection("a", "service_account")]})
    cloud.models = ["gemini-3-pro", "veo-3", "claude-opus-4-5", "text-embedding-005"]
    press(admin, "fetch")
    assert Connection.objects.get().listed_models == ["claude-opus-4-5", "gemini-3-pro", "text-embedding-005"]
    assert cloud.requests[0].path == "/v1beta1/publishers/google/models"


def test_the_api_takes_credentials_and_says_only_that_it_has_them(admin, cloud):
    options = {"headers": {"authorization": f"Token {StaffToken.issue(User.objects.get())}"}}
    options["content_type"] = "application/json"
    made = admin.post("/api/connections/", cloud.connection("a", "role"), **options)
    assert (made.status_code, made.json()["has_credentials"], "made-up" in made.text) == (201, True, False)
    moved = admin.patch(f"/api/connections/{made.json()['id']}/", {"region": "eu-west-1"}, **options)
    assert (moved.status_code, "give the credentials again" in moved.text) == (400, True)
