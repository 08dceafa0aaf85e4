"""Writes a tool's schema in the form that the most servers take, with the same meaning."""

from typing import Any

from providers.wire.json import Json, dumps, object_at, without

MAX_GROWTH = 10  # how many times its own size a schema may gain from copied definitions
_ANNOTATIONS = {"description", "title", "default", "examples"}
_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")
_SCHEMAS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not")
_MAY_BE_NULL = ("const", "default")


def plain_schema(schema: Json) -> Json:
    """A schema that says it is of an object, with no null keywords and no annotations beside a `$ref`."""
    try:
        plain: Json = _Rewriter(schema).rewritten(schema)
    except RecursionError:
        return schema
    return plain if "$ref" in plain else {"type": "object", "properties": {}} | plain


class _Rewriter:
    def __init__(self, root: Json) -> None:
        self._definitions = {
            f"#/{place}/{name}": definition
            for place in ("$defs", "definitions")
            for name, definition in object_at(root, place).items()
            if isinstance(definition, dict)
        }
        self._room = MAX_GROWTH * len(dumps(root))

    def rewritten(self, schema: Any, within: tuple[str, ...] = ()) -> Any:
        """`within` has the references that are being written out, so that a recursive one stays a reference."""
        if isinstance(schema, list):
            return [self.rewritten(each, within) for each in schema]
        if not isinstance(schema, dict):
            return schema
        schema = {name: value for name, value in schema.items() if value is not None or name in _MAY_BE_NULL}
        reference, beside = str(schema.get("$ref")), without(schema, "$ref")
        is_annotated = reference in self._definitions and beside and beside.keys() <= _ANNOTATIONS
        if is_annotated and reference not in within and self._room > 0:
            self._room -= len(dumps(self._definitions[reference]))
            return self.rewritten(_annotated(self._definitions[reference], beside), (*within, reference))
        for name, value in schema.items():
            if name in _SCHEMAS:
                schema[name] = self.rewritten(value, within)
            elif name in _NAMED_SCHEMAS and isinstance(value, dict):
                schema[name] = {key: self.rewritten(each, within) for key, each in value.items()}
        return schema


def _annotated(definition: Json, annotations: Json) -> Json:
    """A definition with the annotations of a reference to it. The model reads descriptions, so both are kept."""
    texts = [text for each in (annotations, definition) if isinstance(text := each.get("description"), str)]
    return definition | annotations | ({"description": "\n".join(dict.fromkeys(texts))} if texts else {})
