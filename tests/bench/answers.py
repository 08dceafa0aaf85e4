"""What the upstream's models say. The load generator computes the same, to check each reply."""

import base64
import json
import random
import struct
from functools import cache

from tests.bench.conversations import WORDS, prose

REASK_TEMPLATE = "Mend this, please: {error_message}"


def orders_schema(**id_rules):
    properties = {
        "id": {"type": "string", **id_rules},
        "status": {"enum": ["open", "paid", "void"]},
        "total": {"type": "number", "minimum": 0},
        "tags": {"type": "array", "items": {"type": "string"}, "maxItems": 8},
        "note": {"type": "string", "minLength": 1},
    }
    return _object({"orders": {"type": "array", "items": _object(properties)}})


def _object(properties):
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def words(marks):
    """A hundred words, one to a chunk. The first says how many marks the request held."""
    return [f"marks-{marks}", *(f" {word}" for word in random.Random(0).choices(WORDS, k=99))]


@cache
def orders(size):
    """At least `size` bytes of JSON that fit `orders_schema`."""
    rng, rows = random.Random(0), []
    while size > 0:
        row = {
            "id": f"ord-{len(rows)}",
            "status": rng.choice(["open", "paid", "void"]),
            "total": rng.randrange(9999) / 4,
        }
        rows.append({**row, "tags": rng.sample(WORDS, 3), "note": prose(rng, 8)})
        size -= len(json.dumps(rows[-1]))
    return json.dumps({"orders": rows})


@cache
def vectors(count, encoding):
    rng = random.Random(0)
    floats = [[round(rng.gauss(0, 0.03), 9) for _ in range(1536)] for _ in range(count)]
    if encoding == "base64":
        return [base64.b64encode(struct.pack("<1536f", *vector)).decode() for vector in floats]
    return floats
