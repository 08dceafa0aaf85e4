"""JSON schemas, fitted to the parts of JSON Schema that Anthropic takes."""

import re
from graphlib import CycleError, TopologicalSorter
from typing import Any

from providers.wire.json import Json, object_at, to_text
from providers.wire.tool_schemas import COMBINATORS, described, list_at

_NAMED_SCHEMAS = ("properties", "$defs", "definitions")
_ENFORCED = {"type", "enum", "const", "required", "$ref", "title", "description", "default"}
_IGNORED = ("$schema", "$id", "$comment", "additionalProperties", "propertyOrdering")
_REFERENCE = re.compile(r'"\$ref":"([^"]*)"')
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid")


def as_grammar(schema: Json) -> Json | None:
    """A schema for constrained decoding: objects are closed, and rules that it cannot enforce are described.

    None if the schema allows free-form values, which closing would forbid, or if it refers to itself.
    """
    try:
        TopologicalSorter(_references(schema)).prepare()
        return _closed(schema)
    except (CycleError, _NoGrammar):
        return None


class _NoGrammar(Exception):
    pass


def _references(root: Json) -> dict[str, list[str]]:
    sections = ("$defs", "definitions")
    schemas = {f"#/{section}/{name}": inner for section in sections for name, inner in object_at(root, section).items()}
    return {place: _REFERENCE.findall(to_text(schema)) for place, schema in (schemas | {"#": root}).items()}


def _closed(schema: Any) -> Json:
    if not isinstance(schema, dict) or schema.keys().isdisjoint(("type", "enum", "const", "$ref", *COMBINATORS)):
        raise _NoGrammar
    is_object = schema.get("type") == "object" or "object" in list_at(schema, "type")
    if len(list_at(schema, "allOf")) > 1 or (is_object and not schema.keys().isdisjoint(("$ref", *COMBINATORS))):
        raise _NoGrammar  # closed one by one, the pieces of an object would forbid each other's properties
    closed: Json = {}
    rules: Json = {}
    for keyword, value in schema.items():
        if keyword in _NAMED_SCHEMAS:
            closed[keyword] = {name: _closed(inner) for name, inner in object_at(schema, keyword).items()}
        elif keyword in COMBINATORS:
            branches = [_closed(branch) for branch in list_at(schema, keyword)]
            closed["anyOf" if keyword == "oneOf" else keyword] = branches
        elif keyword == "items":
            closed[keyword] = _closed(value)
        elif _is_enforced(keyword, value):
            closed[keyword] = value
        elif keyword not in _IGNORED:
            rules[keyword] = value
    if is_object:
        extra = schema.get("additionalProperties", not schema.get("properties"))
        if extra is not False or "patternProperties" in schema:
            raise _NoGrammar
        closed["additionalProperties"] = False
    return described(closed, rules) if rules else closed


def _is_enforced(keyword: str, value: object) -> bool:
    return keyword in _ENFORCED or value in {"format": _FORMATS, "minItems": (0, 1)}.get(keyword, ())
