"""One rich conversation in each protocol, and the means to damage any JSON."""

import copy
import json

from providers.wire.conversation import Reasoning
from providers.wire.envelope import seal

SCHEMA = {
    "type": "object",
    "properties": {
        "port": {"type": "string", "enum": ["A", "B"], "minLength": 1},
        "days": {"type": "array", "items": {"$ref": "#/$defs/day"}, "minItems": 1},
        "unit": {"anyOf": [{"type": "string", "format": "date"}, {"type": "null"}]},
    },
    "required": ["port"],
    "$defs": {"day": {"type": "integer", "exclusiveMinimum": 0}},
}
_IMAGE, _PDF, _MARK = "iVBORw0KGgo=", "JVBERi0xLjQ=", {"cache_control": {"type": "ephemeral"}}
_IMAGE_URL, _PDF_URL = f"data:image/png;base64,{_IMAGE}", f"data:application/pdf;base64,{_PDF}"
_SEALED = seal([Reasoning("Hm.", "issuer", {"signature": "c2ln", "encrypted_content": "c2ln", "on": "call"})])
_TIDE = {"name": "tide", "description": "Tide now.", "parameters": SCHEMA}


def _chat_call(call_id):
    return {"id": call_id, "type": "function", "function": {"name": "tide", "arguments": '{"port": "A"}'}}


_CHAT = {
    "messages": [
        {"role": "system", "content": "Be brief."},
        {"role": "developer", "content": [{"type": "text", "text": "Use metres.", **_MARK}]},
        {"role": "user", "name": "ann", "content": [{"type": "image_url", "image_url": {"url": _IMAGE_URL}}]},
        {"role": "assistant", "reasoning_content": "Hm.", "tool_calls": [_chat_call("c:1"), _chat_call("c:2")]},
        {"role": "tool", "tool_call_id": "c:1", "content": "low"},
        {"role": "tool", "tool_call_id": "c:2", "content": [{"type": "text", "text": "high"}]},
        {"role": "assistant", "content": "Low, then high."},
        {"role": "system", "content": "Reminder."},
        {"role": "user", "content": [{"type": "file", "file": {"filename": "a.pdf", "file_data": _PDF_URL}}]},
        {"role": "assistant", "content": "", "tool_calls": [_chat_call("c:1")]},
        {"role": "tool", "tool_call_id": "c:1", "content": "low"},
    ],
    "tools": [{"type": "function", "function": _TIDE | {"strict": True}}],
    "tool_choice": {"type": "function", "function": {"name": "tide"}},
    "response_format": {"type": "json_schema", "json_schema": {"name": "out", "schema": SCHEMA}},
    "stream_options": {"include_usage": True},
    "reasoning_effort": "low",
    "max_tokens": 5000,
    "temperature": 0.5,
    "top_k": 3,
    "stop": ["END"],
    "n": 1,
}
_RESPONSES = {
    "instructions": "Be brief.",
    "input": [
        {"type": "additional_tools", "role": "developer", "tools": [{"type": "custom", "name": "edit"}]},
        {"role": "developer", "content": "Use metres."},
        {"role": "user", "content": [{"type": "input_image", "image_url": _IMAGE_URL, "detail": "low"}]},
        {"type": "reasoning", "id": "rs_1", "summary": [{"text": "Hm."}], "encrypted_content": _SEALED},
        {"type": "function_call", "call_id": "c:1", "namespace": "sea", "name": "tide", "arguments": "{}"},
        {"type": "custom_tool_call", "call_id": "c:2", "name": "edit", "input": "line one"},
        {"type": "function_call_output", "call_id": "c:1", "output": [{"type": "input_text", "text": "low"}]},
        {"type": "custom_tool_call_output", "call_id": "c:2", "output": "done"},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Low."}]},
        {"role": "system", "content": "Reminder."},
        {"role": "user", "content": [{"type": "input_file", "filename": "a.pdf", "file_data": _PDF_URL}]},
        {"type": "function_call", "call_id": "c:1", "namespace": "sea", "name": "tide", "arguments": "{"},
        {"role": "user", "content": "Never mind."},
    ],
    "tools": [{"type": "namespace", "name": "sea", "tools": [{"type": "function", **_TIDE}]}, {"type": "web_search"}],
    "tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": [{"type": "function", "name": "tide"}]},
    "text": {"format": {"type": "json_schema", "name": "out", "schema": SCHEMA}, "verbosity": "low"},
    "reasoning": {"effort": "low", "summary": "auto"},
    "include": ["reasoning.encrypted_content"],
    "max_output_tokens": 5000,
    "temperature": 0.5,
    "store": False,
}
_PICTURE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": _IMAGE}}
_USE = {"type": "tool_use", "id": "c:1", "name": "tide", "input": {"port": "A"}}
_MESSAGES = {
    "system": [{"type": "text", "text": "Be brief.", **_MARK}],
    "messages": [
        {"role": "user", "content": [_PICTURE, {"type": "text", "text": "Tide?"}]},
        {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm.", "signature": _SEALED}, _USE]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c:1", "content": [_PICTURE]}]},
        {"role": "assistant", "content": "Low."},
        {"role": "user", "content": [{"type": "document", "source": {"type": "text", "data": "Tables."}}]},
        {"role": "system", "content": "Reminder.", "output_config": {"effort": "low"}},
        {"role": "assistant", "content": [{"type": "redacted_thinking", "data": "c2ln"}, _USE]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c:1", "is_error": True}]},
    ],
    "tools": [{"name": "tide", "input_schema": SCHEMA, "strict": True}, {"type": "web_search_1", "name": "web"}],
    "tool_choice": {"type": "auto", "disable_parallel_tool_use": True},
    "output_config": {"format": {"type": "json_schema", "schema": SCHEMA}},
    "thinking": {"type": "enabled", "budget_tokens": 4096},
    "context_management": {"edits": [{"type": "clear_thinking_1"}]},
    "max_tokens": 5000,
    "temperature": 0.5,
    "top_k": 3,
    "stop_sequences": ["END"],
}
_BLOB = {"inlineData": {"mimeType": "image/png", "data": _IMAGE}}
_CALL = {"functionCall": {"name": "tide", "args": {"port": "A"}}}
_DIALECT = {"type": "OBJECT", "properties": {"n": {"type": "INTEGER", "enum": ["1"], "nullable": True}}}
_GEMINI = {
    "systemInstruction": {"parts": [{"text": "Be brief."}]},
    "contents": [
        {"role": "user", "parts": [_BLOB, {"text": "Tide?"}]},
        {"role": "model", "parts": [{"text": "Hm.", "thought": True}, _CALL | {"thoughtSignature": _SEALED}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "tide", "response": {"a": 1}, "parts": [_BLOB]}}]},
        {"role": "model", "parts": [{"text": "Low.", "thought_signature": "c2ln"}]},
        {"role": "user", "parts": [{"file_data": {"file_uri": "https://example.com/a.png"}}]},
        {"role": "model", "parts": [_CALL]},
        {"role": "user", "parts": [{"functionResponse": {"id": "c:1", "name": "tide", "response": {"error": "no"}}}]},
    ],
    "tools": [{"functionDeclarations": [_TIDE | {"parameters": _DIALECT}]}, {"googleSearch": {}}],
    "toolConfig": {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["tide"]}},
    "generationConfig": {
        "responseSchema": _DIALECT | {"propertyOrdering": ["n"], "minProperties": "1"},
        "thinkingConfig": {"thinkingBudget": 2048},
        "maxOutputTokens": 5000,
        "temperature": 0.5,
        "topK": 3,
        "stopSequences": ["END"],
        "candidateCount": 1,
    },
}
REQUESTS = {"chat": _CHAT, "responses": _RESPONSES, "messages": _MESSAGES, "gemini": _GEMINI}
HISTORY_FIELDS = {"chat": "messages", "responses": "input", "messages": "messages", "gemini": "contents"}
HISTORY_FIELDS["converse"] = "messages"

_QUIRK_VALUES = {
    "merge_messages": [True],
    "model_family": ["claude", "nova", "gpt", "gpt-oss", "qwen", "deepseek"],
    "late_system": ["keep", "as_user"],
    "leading_system": ["as_user"],
    "developer_role": ["as_system", "for_system"],
    "assistant_after_tools": [True],
    "token_limit_field": ["max_tokens", "max_completion_tokens"],
    "tool_ids": ["safe", "nine"],
    "reasoning_content": ["require", "drop"],
    "drop_reasoning_state": [True],
    "cache_breakpoints": ["send", "drop"],
    "thinking_style": ["budget", "effort"],
    "plain_messages": [True],
    "tool_result_media": ["as_user"],
    "drop_fields": [("temperature", "reasoning.summary", "generationConfig.topK", "include.x")],
    "default_instructions": ["Help."],
}
_ODD_VALUES = [None, True, False, 0, -1, 2**63, 1.5, 1e308, "", " ", "x", "\n", [], [[]], [None], ["x"], [{}], {}]


def random_quirks(chance):
    return {name: chance.choice(values) for name, values in _QUIRK_VALUES.items() if chance.random() < 0.3}


def mutated(value, chance):
    """A copy with up to three places removed, replaced by something odd, or swapped for another part of it."""
    value = json.loads(json.dumps(value))
    for _ in range(chance.randint(1, 3)):
        places = list(_places(value))
        if not places:
            break
        (holder, key), (other, other_key) = chance.choice(places), chance.choice(places)
        match chance.randrange(5):
            case 0:
                del holder[key]
            case 1:
                holder[key] = copy.deepcopy(other[other_key])
            case 2 if isinstance(holder, dict) and isinstance(other, dict):
                holder[other_key] = copy.deepcopy(other[other_key])
            case _:
                holder[key] = copy.deepcopy(chance.choice(_ODD_VALUES))
    return value


def _places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])
