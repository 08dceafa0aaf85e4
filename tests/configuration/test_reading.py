"""Files as people type and save them."""

import json
from datetime import UTC, datetime

import pytest

from combos.models import Combo
from gateway.config import apply_config, export_config
from gateway.models import ClientKey, hash_secret
from providers.models import Connection, ModelProfile

YAML = "combos:\n  - name: a\n    targets: [demo/echo]\n    reask_template: |\n      Encore é 😀\n"
DATA = {"combos": [{"name": "a", "targets": ["demo/echo"], "reask_template": "Encore é 😀\n"}]}
LOOKALIKES = ["no", "on", "true", "1e3", "08", "010", "0x1F", "1.10", "3:00", "2028-01-01", "1_000", "1" * 40]


@pytest.mark.parametrize(
    "content",
    [
        YAML.encode("utf-8-sig"),
        YAML.encode("utf-16"),
        YAML.replace("\n", "\r\n"),
        f"---\n{YAML}...\n---\n",
        json.dumps(DATA, indent="\t"),
        json.dumps(DATA, indent=2, ensure_ascii=False).replace("\n", "\r\n").encode("utf-8-sig"),
        json.dumps(DATA).encode("utf-16"),
    ],
    ids=["bom", "utf-16", "crlf", "markers", "json with tabs and escapes", "json with bom", "json in utf-16"],
)
def test_a_file_means_the_same_however_it_was_saved(apply, content):
    apply(content)
    assert apply_config(DATA) == ["Nothing to change."]


@pytest.mark.parametrize("text", LOOKALIKES)
def test_names_and_secrets_stay_as_typed(apply, text):
    apply(f"""
connections:
  - name: box
    provider: demo
    api_key: {text}
    headers:
      x-id: {text}
    quirks:
      default_instructions: {text}
    models:
      {text}:
keys:
  - name: {text}
    secret: {text}
""")
    box = Connection.objects.get()
    assert box.read_api_key() == box.read_headers()["x-id"] == box.quirks["default_instructions"] == text
    assert ModelProfile.objects.get().name == text
    assert ClientKey.objects.values_list("name", "secret_hash").get() == (text, hash_secret(text))


@pytest.mark.parametrize(
    ("field", "text", "value"),
    [
        ("timeout", "1e3", 1000),
        ("timeout", "'2.5'", 2.5),
        ("retries", "08", 8),
        ("retries", "010", 10),
        ("retries", "1e1", 10),
        ("retries", "~", 1),
        ("strategy", "Fastest", "fastest"),
        ("attempt_overrides", "[{seed: '7'}, null]", [{"seed": 7}, None]),
        ("sticky", "no", False),
        ("sticky", "Off", False),
        ("retry_empty", "on", True),
        ("reask_template", "null", ""),
        ("attempt_overrides", "[{temperature: 1e-1, top_p: null}]", [{"temperature": 0.1, "top_p": None}]),
    ],
)
def test_the_field_settles_the_type(apply, field, text, value):
    apply(f"combos: [{{name: a, targets: [demo/echo], {field}: {text}}}]")
    assert getattr(Combo.objects.get(), field) == value


@pytest.mark.parametrize("setting", ["timeout: 3:00", "timeout: .inf", "timeout: true", "retries: 1.5", "sticky: 2"])
def test_an_ambiguous_value_is_refused(refusal, setting):
    message = refusal(f"combos: [{{name: a, targets: [demo/echo], {setting}}}]")
    assert message.startswith(f"combos[0].{setting.split(':')[0]}: Give ")


@pytest.mark.parametrize("text", ["2028-01-31", "2028/01/31", "2028-01-31 00:00", "2028-01-31T02:00:00+02:00"])
def test_a_time_is_in_utc_unless_it_says_otherwise(apply, text):
    apply(f"keys: [{{name: a, expires_at: {text}}}]")
    assert ClientKey.objects.get().expires_at == datetime(2028, 1, 31, tzinfo=UTC)


def test_variables_fill_values_of_any_type_and_are_never_parsed(apply, monkeypatch):
    for name, value in {"N": "1", "OFF": "no", "KEY": "a: [b, ${N}] #c\n", "MODEL": "smol"}.items():
        monkeypatch.setenv(name, value)
    apply("""
connections: [{name: "box${N}", provider: demo, api_key: "${KEY}", quirks: {merge_messages: "${OFF}"},
               models: {"${MODEL}": {}}}]
combos: [{name: a, targets: ["box1/${MODEL}"], retries: "${N}0", attempt_overrides: [{temperature: "${N}"}],
          reask_template: "$${N} costs $5"}]
""")
    box, combo = Connection.objects.get(), Combo.objects.get()
    assert (box.read_api_key(), box.quirks) == ("a: [b, ${N}] #c", {"merge_messages": False})
    assert box.profiles.get().name == "smol"
    assert (combo.retries, combo.attempt_overrides) == (10, [{"temperature": 1}])
    assert combo.reask_template == "${N} costs $5"


def test_an_empty_variable_does_not_wipe_a_credential(refusal, monkeypatch):
    monkeypatch.setenv("KEY", "")
    message = refusal("connections: [{name: a, provider: openai, api_key: '${KEY}'}]")
    assert message == "connections[0].api_key: Empty in the environment: KEY."


def test_anchors_and_merges_work(apply):
    apply("combos:\n- &usual {name: a, targets: [demo/echo], retries: 3}\n- {name: b, <<: *usual}")
    assert list(Combo.objects.values_list("name", "retries")) == [("a", 3), ("b", 3)]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("# only a comment", "empty"),
        ("- name: a", "must be a mapping"),
        ("keys: {name: a}", "keys: Give a list"),
        ("keys: []\ncombos: []\nkeys: []", "Line 3, column 1: The key 'keys' is given twice"),
        ('{"keys": [{"name": "a",\n"name": "b"}]}', "Line 2, column 1: The key 'name' is given twice"),
        ("keys: []\n---\ncombos: []", "second YAML document"),
        ("keys:\n\t- name: a", "Line 2, column 1"),
        ("keys: [{name: é}]".encode("cp1252"), "UTF-8"),
        ("keys: !!python/object/apply:os.getcwd []", "tags"),
        ("keys: &loop [*loop]", "anchor"),
        ("keys: [{name: '${A:-b}'}]", "keys[0].name: Write a variable as ${NAME}"),
        ('{"keys": [{"name": "\\ud800"}]}', "keys[0].name: Surrogate"),
        (BOMB, "Aliases expand"),
        ("[" * 100_000, "nesting"),
        ("- " * 100_000, "nested more than 50"),
        ('{"a":' * 500 + "1" + "}" * 500, "nested more than 50"),
    ],
    ids=lambda value: repr(value[:30]),
)
def test_a_file_that_cannot_be_read_says_why(refusal, content, words):
    assert words in refusal(content)


@pytest.mark.parametrize(
    "slip",
    [
        "api_key:hunter2",
        "api_key hunter2",
        "api_key=hunter2",
        "api_key: a,hunter2",
        "api_key: 'hunter2",
        "api_key: *hunter2",
        "api_key: !hunter2 ",
        "api_key: &hunter2 ",
        "api_key: [hunter2]",
        "api_key: {hunter2}",
        "api_key: '${hunter2'",
        "api_key: hunter2, api_key: hunter2",
        "apikey: hunter2",
        "headers: hunter2",
        "headers: {x-key:hunter2}",
        "headers: {'x-key: hunter2': '${UNSET_HERE}'}",
        "base_url: 'http://me:hunter2@box:port'",
        "auth: sk-proj-hunter2",
        "auth: my-hunter2, api_key: my-hunter2",
    ],
)
def test_no_error_repeats_a_secret(refusal, slip):
    assert "hunter2" not in refusal(f"connections: [{{name: a, provider: openai, {slip}}}]")


@pytest.mark.parametrize("text", [*LOOKALIKES, "${HOME}", "$${", "$$", "null", "", "<<", " a\r\n\tb\x85\u2028 "])
def test_exported_text_comes_back_unchanged(apply, text):
    quirks = {"default_instructions": text, "set_fields": {text: [text, 1e-7, 1e22, None]}}
    Connection.objects.create(name="box", provider="demo", quirks=quirks)
    assert apply(export_config()) == ["Nothing to change."]
