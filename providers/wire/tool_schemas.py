"""The top level of a tool's schema, which Anthropic and OpenAI take only as a plain object."""

from typing import Any

from providers.wire.json import Json, object_at, to_text, without

COMBINATORS = ("allOf", "anyOf", "oneOf")


def as_tool_input(schema: Json) -> Json:
    """A schema as a tool's input: an object with no combinator at the top, with all the branches' properties."""
    if schema.keys().isdisjoint(COMBINATORS):
        return schema if schema.get("type") == "object" else schema | {"type": "object"}
    offers: dict[str, list[Any]] = {}
    required = list(list_at(schema, "required"))
    for keyword in COMBINATORS:
        for given in list_at(schema, keyword):
            branch = _resolved(given, schema)
            for name, offer in object_at(branch, "properties").items():
                if offer not in offers.setdefault(name, []):
                    offers[name].append(offer)
            if keyword == "allOf":
                required += [name for name in list_at(branch, "required") if name not in required]
    properties = {name: found[0] if len(found) == 1 else {"anyOf": found} for name, found in offers.items()}
    flat = {"type": "object", "properties": properties | object_at(schema, "properties"), "required": required}
    rules = {keyword: schema[keyword] for keyword in COMBINATORS if keyword in schema}
    return described(without(schema, *COMBINATORS) | flat, rules)


def described(schema: Json, rules: Json) -> Json:
    return schema | {"description": f"{schema.get('description', '')}\nMust satisfy: {to_text(rules)}".lstrip()}


def _resolved(schema: Any, root: Json) -> Json:
    """What a reference to one of the root's definitions stands for; any other schema stands for itself."""
    if not isinstance(schema, dict):
        return {}
    match str(schema.get("$ref")).split("/"):
        case ["#", section, name]:
            return object_at(object_at(root, section), name)
    return schema


def list_at(schema: Json, keyword: str) -> list[Any]:
    return value if isinstance(value := schema.get(keyword), list) else []
