"""A connection's `credentials`: what is accepted, and that they are kept as a secret."""

import base64
import json

import pytest
import yaml
from django.core.exceptions import ValidationError
from hypothesis import given
from hypothesis import strategies as st

from gateway.config import ConfigError, apply_config, export_config
from gateway.server.secret_key import rotate
from providers.auth.credentials import AwsKeys, GoogleUser, OAuthClient, ServiceAccount, parse, tidied
from providers.catalog import CATALOG
from providers.models import Connection
from tests.support.clouds import KINDS, SECRET_KEY


def apply(entry):
    return apply_config({"connections": [entry]})


def refusal(entry):
    with pytest.raises(ConfigError) as caught:
        apply(entry)
    assert "made-up" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize("kind", KINDS)
def test_credentials_are_encrypted_left_out_of_an_export_and_kept_by_it(gateway, cloud, settings, kind):
    gateway.configure(connections=[cloud.connection("a", kind)])
    assert apply(cloud.connection("a", kind)) == apply_config(yaml.safe_load(export_config())) == ["Nothing to change."]
    for text in (export_config(), str(Connection.objects.values().get())):
        assert not [value for value in cloud.credentials(kind).values() if len(value) > 15 and value in text]
    settings.SECRET_KEY, settings.SECRET_KEY_FALLBACKS = "another-made-up-key", [settings.SECRET_KEY]
    rotate(forget_unreadable=False)
    settings.SECRET_KEY_FALLBACKS = []
    assert Connection.objects.get().read_credentials().keys() == cloud.credentials(kind).keys()


def test_a_google_file_is_taken_as_people_pass_it(gateway, cloud, monkeypatch):
    file = cloud.credentials("service_account")
    escaped = file | {"private_key": file["private_key"].replace("\n", "\\n")}
    monkeypatch.setenv("FILE", "\ufeff" + json.dumps(file, indent=2).replace("\n", "\r\n") + "\r\n")
    text = json.dumps(file, indent=2)
    pasted = f"\ufeff\n{text}", text.replace("  ", "\xa0\xa0"), text.replace("\\n", "\n")
    wrapped = f"'{text}'", f'"{text}"', json.dumps(text), base64.encodebytes(text.encode()).decode()
    for form in (file, text, "${FILE}", escaped, *pasted, *wrapped):
        gateway.configure(connections=[cloud.connection("a", "service_account", credentials=form)])
        assert gateway.client().post("a/m").status_code == 200


def test_what_is_wrong_is_named_and_nothing_is_quoted(cloud):
    for kind, change, words in [
        ("service_account", {"type": "external_account", "credential_source": {"file": "made-up"}}, "program, file"),
        ("service_account", {"type": "impersonated_service_account"}, "program, file or URL"),
        ("authorized_user", {"type": "external_account_authorized_user"}, "program, file or URL"),
        ("service_account", {"private_key": "made-up-half-a-key"}, "private_key: This is not a whole RSA key"),
        ("service_account", {"token_uri": "file:///made-up"}, "token_uri: Start the URL with"),
        ("service_account", "/made-up/account.json", "and not its path"),
        ("service_account", '{"type": "made-up\\ud800"}', "starts as JSON but is not valid"),
        ("service_account", '{"type": "made-up', "starts as JSON but is not valid"),
        ("service_account", "os.environ/FILE", "write ${NAME}"),
        ("service_account", "x" * 70_000, "limit of 64 KiB"),
        ("access_keys", {"secret_access_key": "os.environ/SECRET"}, "write ${NAME}"),
        ("access_keys", {"secret_access_key": None}, "secret_access_key is missing"),
        ("access_keys", {"access_key_id": SECRET_KEY}, "swapped"),
        ("access_keys", {"session_token": "made-up\nline"}, "session_token: This holds a line break"),
        ("access_keys", {"session_token:made-up": "x"}, "One of the names is unknown"),
        ("access_keys", {"session_token:made-up": "${NOT_SET}"}, "Not set in the environment"),
        ("access_keys", {"role_arn": "made-up"}, "Give role_arn as"),
        ("access_keys", "made-up-api-key", "A plain key goes in api_key"),
        ("client_secret", {"client_secret": ""}, "Give client_secret or refresh_token"),
        ("client_secret", {"scope": ["made-up"]}, "scope must be text"),
        ("client_secret", {"token_url": "https://me:made-up@login.example"}, "holds a credential"),
    ]:
        credentials = change if isinstance(change, str) else cloud.credentials(kind) | change
        assert words in refusal(cloud.connection("a", kind, credentials=credentials))


def test_a_region_and_a_project_are_given_where_they_belong(cloud):
    for kind, change, words in [
        ("access_keys", {"region": None}, "region: Give the id of a region, such as us-east-1"),
        ("access_keys", {"region": "us-east-1.example/"}, "region: Give the id"),
        ("access_keys", {"project": "acme"}, "takes no project"),
        ("access_keys", {"api_key": "made-up"}, "either an api_key or credentials"),
        ("service_account", {"project": "../other"}, "project: Give the project's id"),
        ("client_secret", {"region": "eastus"}, "takes no region"),
    ]:
        assert words in refusal(cloud.connection("a", kind, **change))


def test_the_project_is_the_files_own_unless_one_is_given(cloud):
    apply(entry := cloud.connection("a", "service_account", project=None))
    assert (Connection.objects.get().project, apply(entry)) == ("acme", ["Nothing to change."])
    assert "Give the project's id" in refusal(cloud.connection("b", "authorized_user", project=None))


def test_an_api_key_and_credentials_replace_each_other(cloud):
    apply(entry := cloud.connection("a", "access_keys"))
    assert apply(entry | {"credentials": None, "api_key": "k"}) == [
        "Updated connection a: api_key, credentials removed"
    ]
    assert apply(entry) == ["Updated connection a: api_key removed, credentials"]


def test_another_host_region_or_token_url_needs_the_credentials_again(cloud):
    apply(entry := cloud.connection("a", "access_keys"))
    for change in ({"region": "eu-west-1"}, {"base_url": "https://proxy.example"}, {"base_url": ""}):
        assert "give the credentials again" in refusal(entry | change | {"credentials": None})
    assert apply(entry | {"region": "eu-west-1"}) == ["Updated connection a: region"]
    apply(entry := cloud.connection("b", "client_secret"))
    assert "client_id is missing" in refusal(entry | {"credentials": {"token_url": "https://login.example"}})
    assert apply(entry | {"credentials": {}}) == ["Updated connection b: credentials removed"]


_KINDS = AwsKeys, OAuthClient, GoogleUser, ServiceAccount
_VALUES = st.text() | st.none() | st.integers() | st.sampled_from(["a", "http://a", "http://[", "service_account"])
_MAPPINGS = st.one_of(
    st.fixed_dictionaries(dict.fromkeys((*kind.__struct_fields__, *more), _VALUES))
    for kind in _KINDS
    for more in ((), ("type",))
)


@given(_MAPPINGS | _MAPPINGS.map(json.dumps) | st.text(), st.sampled_from(["bedrock", "vertex", "codex"]))
def test_anything_is_either_taken_or_refused_with_a_message(given, provider):
    try:
        if credentials := parse(tidied(given), CATALOG[provider]):
            credentials.check()
    except ValidationError as error:
        assert all(message.isascii() for message in error.messages)
