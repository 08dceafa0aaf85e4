"""How much work a schema can make of one byte of reply, read off its shape."""

import math
import re
from typing import Any

# Their cost does not follow from the size of the schema.
_UNBOUNDED = frozenset(
    {"patternProperties", "uniqueItems", "unevaluatedProperties", "unevaluatedItems", "multipleOf"}
    | {"$dynamicRef", "$recursiveRef", "$id", "id", "dependencies", "dependentSchemas", "contentSchema"}
)
_SAME_VALUE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "contains", "propertyNames")
_ONE_CHILD_EACH = ("prefixItems", "items", "additionalItems", "additionalProperties")
_DEFINITIONS = ("$defs", "definitions")
MAX_PATTERNS = 16  # each takes up to a millisecond to compile
MAX_STATES = 1000  # of all patterns together; each takes up to 2 KB
# Lookarounds, back-references and word boundaries need backtracking; Unicode classes and long repeats are large.
_COSTLY_PATTERN = re.compile(r"\(\?(?!:)|\\[1-9kbBpP]|[)}]\s*\{|\d{3},?\}|\{\d{3}")


def fan_out(root: Any) -> float:
    """The most subschemas that can apply to one place in a reply. Infinite if the schema recurses or is unbounded."""
    known: dict[int, float] = {}
    states: list[float] = []  # of each pattern

    def of(schema: Any) -> float:
        if isinstance(schema, list):
            return sum(map(of, schema))
        if not isinstance(schema, dict):
            return 1
        if id(schema) not in known:
            known[id(schema)] = math.inf  # what a reference back to it will find
            if _UNBOUNDED.isdisjoint(schema):
                children = [schema[name] for name in _ONE_CHILD_EACH if name in schema]
                for name in ("properties", *_DEFINITIONS):
                    children += schema[name].values() if isinstance(schema.get(name), dict) else ()
                together = sum(of(schema[name]) for name in _SAME_VALUE if name in schema)
                together += referred(schema["$ref"]) if "$ref" in schema else 0
                together += len(values) / 16 if isinstance(values := schema.get("enum"), list) else 0
                if "pattern" in schema:
                    states.append(_states_of(str(schema["pattern"])))
                    together += states[-1] if len(states) <= MAX_PATTERNS and sum(states) <= MAX_STATES else math.inf
                known[id(schema)] = 1 + together + max(map(of, children), default=0)
        return known[id(schema)]

    def referred(reference: Any) -> float:
        match str(reference).split("/"):
            case ["#", place, name] if place in _DEFINITIONS and isinstance(root.get(place), dict):
                plain = name in root[place] and "~" not in name and "%" not in name
                return of(root[place][name]) if plain else math.inf
        return math.inf

    try:
        return of(root)
    except RecursionError:
        return math.inf


def _states_of(pattern: str) -> float:
    """A bound on the size of its automaton, which is all the work that a plain pattern can make of one byte."""
    if len(pattern) > 200 or _COSTLY_PATTERN.search(pattern):
        return math.inf
    return len(pattern) + sum(map(int, re.findall(r"(?<=[{,])\d+", pattern)))
