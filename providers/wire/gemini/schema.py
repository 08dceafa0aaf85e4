"""Gemini's schema dialect, as standard JSON Schema. What is standard already comes back as the same object."""

from typing import Any

import msgspec

from providers.wire.gemini.spelling import camel
from providers.wire.json import Json, loads, without

_COUNTS = ("min_items", "max_items", "min_length", "max_length", "min_properties", "max_properties")
_RENAMED = {name: camel(name) for name in (*_COUNTS, "any_of", "additional_properties", "property_ordering")}
_RENAMED |= {"ref": "$ref", "defs": "$defs"}
_NUMBERS = frozenset(map(camel, _COUNTS))  # protobuf writes 64-bit integers as strings
_SUSPECT = frozenset((*_RENAMED, *_NUMBERS, "nullable", "propertyOrdering", "example"))
_TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")  # as protobuf numbers them, from 1

# Only these keywords hold schemas. Under any other, such as enum, const or default, is the user's data.
_BY_NAME = frozenset(("properties", "patternProperties", "dependentSchemas", "$defs", "definitions"))
_NESTED = _BY_NAME | {
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
    *("anyOf", "oneOf", "allOf", "not", "if", "then", "else"),
}
_NOTABLE = _SUSPECT | _NESTED | {"enum"}
_EXCLUDES_NULL = frozenset(("enum", "const", "$ref", "anyOf", "oneOf", "allOf"))


def standard(schema: Any) -> Any:
    """Converts Gemini's schema dialect to JSON Schema. Anything malformed is left for the compiler to refuse."""
    if type(schema) is not dict:
        return schema
    if schema.get("type", "object") not in _TYPES:
        schema = _with_plain_type(schema)
    if _NOTABLE.isdisjoint(schema):
        return schema
    if "enum" in schema and schema.get("type") in ("integer", "number", "boolean"):
        schema = _with_typed_enum(schema)
    if not _SUSPECT.isdisjoint(schema) and (own := _own_keywords(schema)) != schema:
        schema = own
    for keyword in _NESTED.intersection(schema):
        if (inner := _children(keyword, schema[keyword])) is not schema[keyword]:
            schema = schema | {keyword: inner}
    return schema


def _children(keyword: str, value: Any) -> Any:
    if type(value) is list:
        items = list(map(standard, value))
        return value if items == value else items
    if keyword in _BY_NAME and type(value) is dict:
        changed = {name: new for name, old in value.items() if (new := standard(old)) is not old}
        return value | changed if changed else value
    return standard(value)


def _own_keywords(given: Json) -> Json:
    schema = {_RENAMED.get(keyword, keyword): value for keyword, value in given.items()}
    for keyword in _NUMBERS.intersection(schema):
        if isinstance(number := schema[keyword], str) and number.isdecimal() and len(number) < 20:
            schema[keyword] = int(number)
    if isinstance(target := given.get("ref"), str):
        schema["$ref"] = target.replace("#/defs/", "#/$defs/", 1)
    if "example" in schema:
        schema.setdefault("examples", [schema.pop("example")])
    order, properties = schema.pop("propertyOrdering", None), schema.get("properties")
    if isinstance(order, list) and isinstance(properties, dict):  # other models write properties in the schema's order
        schema["properties"] = {name: properties[name] for name in map(str, order) if name in properties} | properties
    return _or_null(schema) if schema.pop("nullable", None) is True else schema


def _with_plain_type(schema: Json) -> Json:
    kind = schema["type"]
    if isinstance(kind, str):
        return without(schema, "type") if kind == "TYPE_UNSPECIFIED" else schema | {"type": kind.lower()}
    if type(kind) is int and 0 < kind <= len(_TYPES):
        return schema | {"type": _TYPES[kind - 1]}
    if isinstance(kind, list) and any(name not in _TYPES for name in kind):
        return schema | {"type": [str(name).lower() for name in kind]}
    return schema


def _with_typed_enum(schema: Json) -> Json:
    """Converts an enum's choices to the value's type. Gemini always writes them as strings."""
    choices = schema["enum"]
    if not isinstance(choices, list) or not any(isinstance(choice, str) for choice in choices):
        return schema
    try:
        typed = [loads(choice) if isinstance(choice, str) else choice for choice in choices]
    except (msgspec.DecodeError, RecursionError):
        return schema
    if not all(choice is None or isinstance(choice, int | float) for choice in typed):
        return schema
    return (without(schema, "format") if schema.get("format") == "enum" else schema) | {"enum": typed}


def _or_null(schema: Json) -> Json:
    if not _EXCLUDES_NULL.isdisjoint(schema):
        outer = {keyword: schema[keyword] for keyword in ("description", "$defs", "definitions") if keyword in schema}
        return outer | {"anyOf": [without(schema, *outer), {"type": "null"}]}
    kinds = schema.get("type", "null")
    kinds = kinds if isinstance(kinds, list) else [kinds]
    return schema if "null" in kinds else schema | {"type": [*kinds, "null"]}
