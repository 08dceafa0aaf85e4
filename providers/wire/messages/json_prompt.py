"""Asks for JSON in the system prompt, where Anthropic cannot enforce the schema."""

from providers.wire.json import Json, object_at, to_text, without

NOTE = "asked for JSON in the system prompt"
_JSON_ONLY = "Reply with JSON and nothing else: no code fence and no commentary."


def json_instruction(schema: Json | None) -> Json:
    rule = f" It must match this JSON schema: {to_text(schema)}" if schema else ""
    return {"type": "text", "text": _JSON_ONLY + rule}


def with_schema_in_prompt(body: Json) -> Json:
    """A Messages body with its output schema moved to the system prompt, or the body itself if it has none."""
    config = object_at(body, "output_config")
    schema = (object_at(config, "format") or object_at(body, "output_format")).get("schema")
    if not schema:
        return body
    system = body.get("system") or []
    blocks = [{"type": "text", "text": system}] if isinstance(system, str) else system
    moved = without(body, "output_config", "output_format") | {"system": [*blocks, json_instruction(schema)]}
    return moved | {"output_config": rest} if (rest := without(config, "format")) else moved
