"""Whatever a file holds, it is either refused in words or applied for good."""

import copy
import json
import os
import random

import pytest
import yaml
from django.db import transaction

from gateway.config import ConfigError, apply_config, export_config
from gateway.config.reading import parse
from providers.models import Connection
from providers.upstream import Account
from tests.configuration.helpers import EVERYTHING

pytestmark = pytest.mark.django_db

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 120))
ODD_VALUES = [
    *(None, True, False, 0, -1, 1, 2.5, 1e308, 10**30, 10**400, float("nan"), [], {}, [[]], [None], [{}], {"": None}),
    *("", " ", "\0", "\ud800", "é😀", "a\nb", "x" * 400, "1e999", "9" * 5000, "${", "$${A}", "/", "box/", "*", "<<"),
    *("outer", "inner", "box", "custom", "demo", "gemini", "http://[", "http://é.example", "0001-01-01T00:00+23:00"),
    *("name", "targets", "models", "quirks", "merge_messages", "headers", "* * * * *", "0 0 31 2 *", ["a"], {"a": 1}),
]
ODD_BYTES = [*(bytes([byte]) for byte in b"\0\t\n\r \"'#&*!|>%@`:,-?[]{}\\\xff"), b"${", b"<<: ", b"&a ", b"*a", b"---"]


def places(value):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def with_odd_values(chance):
    data = yaml.safe_load(EVERYTHING.replace("2028-01-01", "'2028-01-01'"))
    for _ in range(chance.randint(1, 2)):
        owner, key = chance.choice(list(places(data)))
        odd = copy.deepcopy(chance.choice(ODD_VALUES))
        if chance.random() < 0.15:
            del owner[key]
        elif isinstance(owner, dict) and isinstance(odd, str) and chance.random() < 0.3:
            owner[odd] = owner.pop(key)
        else:
            owner[key] = odd
    return json.dumps(data).encode()


def with_odd_bytes(chance):
    content = bytearray(EVERYTHING.encode())
    for _ in range(chance.randint(1, 3)):
        start = chance.randrange(len(content))
        content[start : start + chance.randint(0, 3)] = chance.choice([b"", *ODD_BYTES])
    return bytes(content)


@pytest.mark.parametrize("mutate", [with_odd_values, with_odd_bytes])
def test_a_damaged_file_is_refused_or_applied_for_good(mutate):
    applied = 0
    for seed in range(ROUNDS):
        content = mutate(random.Random(seed))
        with transaction.atomic():
            if seed % 2:
                apply_config(parse(EVERYTHING.encode()))
            try:
                said = "\n".join(apply_config(parse(content)))
            except ConfigError as error:
                said = str(error)
            else:
                applied += 1
                assert_applied_for_good(content)
            assert said.encode() and "planted-credential" not in said, content
            transaction.set_rollback(True)
    assert 0 < applied < ROUNDS


def assert_applied_for_good(content):
    for again in (content, export_config().encode()):
        *warnings, last = apply_config(parse(again))
        assert last == "Nothing to change." and all("never works again" in line for line in warnings), content
    for connection in Connection.objects.all():
        account = Account(connection, connection.profiles.all())
        assert account.upstream("smol").quirks and account.url("/messages").host
