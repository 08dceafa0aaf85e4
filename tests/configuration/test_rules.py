"""The models' own rules, which the admin, the API and the config file all go through."""

import math

import pytest
from django.core.exceptions import ValidationError

from combos.models import Combo, directory_with
from gateway.config import apply_config
from gateway.models import ClientKey
from gateway.references.breakage import check_unused
from providers.models import Connection, ModelProfile

pytestmark = pytest.mark.django_db


def errors(row):
    try:
        row.full_clean()
    except ValidationError as error:
        return {name: " ".join(messages) for name, messages in error.message_dict.items()}
    return {}


def connection(api_key="", headers=None, **fields):
    row = Connection(**{"name": "work", "provider": "openai"} | fields)
    row.store_api_key(api_key)
    row.store_headers(headers or {})
    return row


def target_problems(combo, targets):
    return " ".join(message for _, message in directory_with(combo, targets).problems_of(combo.name))


def combos(**targets):
    apply_config({"combos": [{"name": name, "targets": listed} for name, listed in targets.items()]})


@pytest.mark.parametrize(
    ("fields", "field", "words"),
    [
        ({"name": "a/b"}, "name", "slash"),
        ({"name": "my work"}, "name", "letters"),
        ({"name": "<b>"}, "name", "letters"),
        ({"name": "anthropic"}, "name", "provider's id"),
        ({"provider": "nobody"}, "provider", "valid choice"),
        ({"protocol": "gemini"}, "protocol", "only: chat, responses"),
        ({"provider": "custom"}, "base_url", "required"),
        ({"provider": "demo", "base_url": "http://box"}, "base_url", "no base URL"),
        ({"base_url": "localhost:8080"}, "base_url", "http://"),
        ({"base_url": "demo://in-process/v1"}, "base_url", "http://"),
        ({"base_url": "http:///v1"}, "base_url", "host"),
        ({"base_url": "http://box:99999"}, "base_url", "port"),
        ({"base_url": "http://[::1/v1"}, "base_url", "host"),
        ({"base_url": "https://{resource}.example.com"}, "base_url", "host"),
        ({"base_url": "http://box/v1 /chat"}, "base_url", "space"),
        ({"base_url": "http://me:hunter2@box"}, "base_url", "api_key or headers"),
        ({"base_url": "http://box/v1?key=hunter2"}, "base_url", "api_key or headers"),
        ({"api_key": "hunter2\nx: y"}, "api_key", "line break"),
        ({"api_key": "hunter2\u200b"}, "api_key", "ASCII"),
        ({"api_key": "Bearer hunter2"}, "api_key", "Bearer"),
        ({"headers": {"x-key:hunter2": ""}}, "headers", "not legal"),
        ({"headers": {"x-key": "hunter2\r\nx: y"}}, "headers", "line break"),
        ({"headers": {"Host": "hunter2"}}, "headers", "cannot be set"),
        ({"headers": {"Transfer-Encoding": "chunked"}}, "headers", "cannot be set"),
        ({"headers": {"X-A": "1", "x-a": "2"}}, "headers", "twice"),
        ({"provider": "codex"}, "headers", "chatgpt-account-id"),
        ({"quirks": {"merge_mesages": True}}, "quirks", "Did you mean 'merge_messages'?"),
        ({"quirks": {"late_system": "as-user"}}, "quirks", "Did you mean 'as_user'?"),
        ({"quirks": {"unsupported_content": ["images"]}}, "quirks", "Did you mean 'image'?"),
        ({"quirks": {"error_patterns": {"ratelimit": ["x"]}}}, "quirks", "Did you mean 'rate_limit'?"),
        ({"quirks": {"merge_messages": 3}}, "quirks", "bool"),
        ({"quirks": {"set_fields": {"top_k": math.inf}}}, "quirks", "finite"),
        ({"quirks": []}, "quirks", "mapping"),
    ],
)
def test_a_bad_connection_is_refused_without_repeating_its_secret(fields, field, words):
    found = errors(connection(**fields))
    assert list(found) == [field]
    assert words in found[field]
    assert "hunter2" not in found[field]


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"name": "openai"},
        {"base_url": "HTTP://[::1]:8080/v1/"},
        {"base_url": "http://model_server:8080"},
        {"provider": "azure-openai", "base_url": "https://mine.openai.azure.com/?api-version=preview"},
        {"provider": "codex", "headers": {"ChatGPT-Account-Id": "1"}},
        {"provider": "codex", "base_url": "http://proxy:8080"},
    ],
)
def test_an_ordinary_connection_is_accepted(fields):
    assert errors(connection(**fields)) == {}


def test_pasted_whitespace_is_forgiven():
    row = connection(" key\n", {" x-team ": " search\r\n"}, base_url=" http://box/v1 \n")
    assert errors(row) == {}
    assert (row.read_api_key(), row.read_headers(), row.base_url) == ("key", {"x-team": "search"}, "http://box/v1")


@pytest.mark.parametrize(
    "edit",
    [
        {"base_url": "https://other.example/v1"},
        {"base_url": "http://box.example/v1"},
        {"base_url": "https://box.example:8443/v1"},
        {"base_url": ""},
        {"provider": "groq"},
    ],
)
def test_secrets_do_not_follow_a_connection_to_another_host(edit):
    row = connection("key", {"x-team": "search"}, base_url="https://box.example/v1")
    row.save()
    vars(row).update(edit)
    assert set(errors(row)) == {"api_key", "headers"}
    row.store_api_key("key")
    row.store_headers({})
    assert errors(row) == {}


def test_another_path_on_the_same_host_keeps_the_secrets():
    row = connection("key")
    row.save()
    row.base_url = "https://API.openai.com:443/v2"
    assert errors(row) == {}


def test_a_credential_under_a_lost_secret_key_can_be_replaced(settings):
    row = connection("key")
    row.save()
    settings.SECRET_KEY = "another"
    assert "TURNOUT_SECRET_KEY" in errors(row)["api_key"]
    assert apply_config({"connections": [{"name": "work", "provider": "openai", "api_key": "key"}]}) == [
        "Updated connection work: api_key"
    ]


@pytest.mark.parametrize("number", [math.nan, math.inf])
def test_numbers_must_be_finite(number):
    assert "timeout" in errors(Combo(name="a", timeout=number))
    assert "budget_usd" in errors(ClientKey(name="a", budget_usd=number))
    assert "input_price" in errors(ModelProfile(name="a", input_price=number))


def test_overrides_are_sampling_settings_only():
    assert errors(Combo(name="a", attempt_overrides=[{"temperature": 0.3, "top_p": None}])) == {}
    assert "model" in errors(Combo(name="a", attempt_overrides=[{"model": "x"}]))["attempt_overrides"]
    assert "mean 'top_p'?" in errors(Combo(name="a", attempt_overrides=[{"topP": 1}]))["attempt_overrides"]


@pytest.mark.parametrize(
    ("targets", "words"),
    [
        ([], "at least one"),
        (["wrok/gpt"], "Did you mean 'work'?"),
        (["opnai/gpt"], "Did you mean 'openai'?"),
        (["smrt"], "Did you mean 'smart'?"),
        (["work/gpt", "smrt"], "Did you mean 'smart'?"),
        (["work/gpt", "gpt-5"], "A model is written connection/model"),
        (["work/gpt", "work"], "work/MODEL"),
        (["work/"], "a model's name"),
        (["work/*"], "wildcard"),
        (["new"], "cycle: new -> new"),
    ],
)
def test_bad_targets_are_refused(targets, words):
    connection().save()
    combos(smart=["work/gpt"])
    assert words in target_problems(Combo(name="new"), targets)


def test_a_cycle_through_stored_combos_is_refused():
    combos(a=["b"], b=["c"], c=["demo/echo"])
    assert "cycle: c -> a -> b -> c" in target_problems(Combo.objects.get(name="c"), ["a"])


def test_nesting_is_limited_through_parents_too():
    combos(a=["b"], b=["c"], c=["demo/echo"], d=["e"], e=["f"], f=["demo/echo"])
    middle = Combo.objects.get(name="c")
    assert target_problems(middle, ["e"]) == ""
    assert "5 deep: a -> b -> c -> d -> e -> f" in target_problems(middle, ["d"])


def test_what_a_combo_uses_cannot_be_deleted():
    connection().save()
    combos(outer=["inner"], inner=["work/gpt"])
    work, inner, outer = Connection.objects.get(), *Combo.objects.all()
    for row, user in [(work, "inner"), (inner, "outer")]:
        with pytest.raises(ValidationError, match=f"target of: {user}"):
            check_unused([row])
    check_unused([work, inner, outer])


def test_an_adopted_override_does_not_move_to_another_model():
    (work := connection()).save()
    profile = ModelProfile.objects.create(connection=work, name="probed", adopted_merge=True, adopted_run=1)
    profile.name = "other"
    assert (errors(profile), profile.quirks | profile.adopted_quirks) == ({}, {})


def test_a_key_keeps_its_name():
    apply_config({"keys": [{"name": "ci"}]})
    key = ClientKey.objects.get()
    key.name = "other"
    assert "spend" in errors(key)["name"]


def test_a_key_may_keep_a_deleted_name_but_not_gain_a_mistyped_one():
    combos(smart=["demo/echo"], smart2=["demo/echo"])
    apply_config({"keys": [{"name": "ci", "models": ["smart2", "openai/*"]}]})
    Combo.objects.get(name="smart2").delete()
    key = ClientKey.objects.get()
    assert errors(key) == {}
    key.models.append("smrt")
    assert errors(key) == {"models": "No combo is called 'smrt'. Did you mean 'smart'?"}


@pytest.mark.parametrize("pattern", ["*", "openai/gpt-*"])
def test_a_key_is_refused_a_wildcard_that_would_match_nothing(pattern):
    key = ClientKey(name="ci", models=[pattern])
    key.set_secret()
    assert "only wildcard" in errors(key)["models"]
