"""JSON schemas, fitted to the parts of JSON Schema that Anthropic takes."""

import re
from graphlib import CycleError, TopologicalSorter
from typing import Any

from providers.wire.json import Json, object_at, to_text, without

_COMBINATORS = ("allOf", "anyOf", "oneOf")
_NAMED_SCHEMAS = ("properties", "$defs", "definitions")
_ENFORCED = {"type", "enum", "const", "required", "$ref", "title", "description", "default"}
_IGNORED = ("$schema", "$id", "$comment", "additionalProperties", "propertyOrdering")
_REFERENCE = re.compile(r'"\$ref":"([^"]*)"')
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid")


def as_tool_input(schema: Json) -> Json:
    """A schema as a tool's input: an object with no combinator at the top, with all the branches' properties."""
    if schema.keys().isdisjoint(_COMBINATORS):
        return schema if schema.get("type") == "object" else schema | {"type": "object"}
    offers: dict[str, list[Any]] = {}
    required = list(_listed(schema, "required"))
    for keyword in _COMBINATORS:
        for given in _listed(schema, keyword):
            branch = _resolved(given, schema)
            for name, offer in object_at(branch, "properties").items():
                if offer not in offers.setdefault(name, []):
                    offers[name].append(offer)
            if keyword == "allOf":
                required += [name for name in _listed(branch, "required") if name not in required]
    properties = {name: found[0] if len(found) == 1 else {"anyOf": found} for name, found in offers.items()}
    flat = {"type": "object", "properties": properties | object_at(schema, "properties"), "required": required}
    rules = {keyword: schema[keyword] for keyword in _COMBINATORS if keyword in schema}
    return _described(without(schema, *_COMBINATORS) | flat, rules)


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
    if not isinstance(schema, dict) or schema.keys().isdisjoint(("type", "enum", "const", "$ref", *_COMBINATORS)):
        raise _NoGrammar
    is_object = schema.get("type") == "object" or "object" in _listed(schema, "type")
    if len(_listed(schema, "allOf")) > 1 or (is_object and not schema.keys().isdisjoint(("$ref", *_COMBINATORS))):
        raise _NoGrammar  # closed one by one, the pieces of an object would forbid each other's properties
    closed: Json = {}
    rules: Json = {}
    for keyword, value in schema.items():
        if keyword in _NAMED_SCHEMAS:
            closed[keyword] = {name: _closed(inner) for name, inner in object_at(schema, keyword).items()}
        elif keyword in _COMBINATORS:
            branches = [_closed(branch) for branch in _listed(schema, keyword)]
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
    return _described(closed, rules) if rules else closed


def _is_enforced(keyword: str, value: object) -> bool:
    return keyword in _ENFORCED or value in {"format": _FORMATS, "minItems": (0, 1)}.get(keyword, ())


def _described(schema: Json, rules: Json) -> Json:
    return schema | {"description": f"{schema.get('description', '')}\nMust satisfy: {to_text(rules)}".lstrip()}


def _resolved(schema: Any, root: Json) -> Json:
    """What a reference to one of the root's definitions stands for; any other schema stands for itself."""
    if not isinstance(schema, dict):
        return {}
    match str(schema.get("$ref")).split("/"):
        case ["#", section, name]:
            return object_at(object_at(root, section), name)
    return schema


def _listed(schema: Json, keyword: str) -> list[Any]:
    return value if isinstance(value := schema.get(keyword), list) else []
