import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from providers.wire.gemini import GEMINI
from providers.wire.gemini.schema import standard


@pytest.mark.parametrize(
    ("dialect", "expected"),
    [
        ({"type": "STRING", "nullable": True}, {"type": ["string", "null"]}),
        ({"enum": ["A"], "nullable": True}, {"anyOf": [{"enum": ["A"]}, {"type": "null"}]}),
        ({"min_items": "1", "items": {"maxLength": "3"}}, {"minItems": 1, "items": {"maxLength": 3}}),
        ({"any_of": [{"type": "TYPE_UNSPECIFIED", "example": 1}]}, {"anyOf": [{"examples": [1]}]}),
        ({"ref": "#/defs/a", "defs": {"a": {"type": "NULL"}}}, {"$ref": "#/$defs/a", "$defs": {"a": {"type": "null"}}}),
    ],
)
def test_the_dialect_becomes_json_schema(dialect, expected):
    assert standard(dialect) == expected


def test_the_users_names_and_values_are_untouched():
    data = {"type": "STRING", "min_items": "1"}
    schema = {"properties": {"nullable": {"const": data}, "any_of": {"enum": [data], "default": data, "minItems": 1}}}
    assert standard(schema) is schema


def test_property_ordering_orders_the_properties():
    schema = standard({"properties": {"a": {}, "b": {}}, "property_ordering": ["b", "gone"]})
    assert (list(schema), list(schema["properties"])) == (["properties"], ["b", "a"])


def test_an_enum_answer_is_not_json():
    def output(media_type):
        config = {"responseMimeType": media_type, "responseSchema": {"type": "STRING"}}
        return GEMINI.outline({"contents": {"parts": {"text": "Hi"}}, "generationConfig": config}).output

    assert output("text/x.enum") is None
    assert output("application/json").schema == {"type": "string"}


WORDS = st.sampled_from(
    ["type", "nullable", "items", "properties", "any_of", "min_items", "enum", "ref", "propertyOrdering", "STRING", "1"]
)
ANYTHING = st.recursive(
    WORDS | st.booleans() | st.none(), lambda inner: st.lists(inner) | st.dictionaries(WORDS, inner)
)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(ANYTHING)
def test_any_schema_is_normalised_once_and_never_changed_in_place(schema):
    before = copy.deepcopy(schema)
    once = standard(schema)
    assert schema == before
    assert standard(once) == once
