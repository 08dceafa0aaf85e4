"""A conversation as each protocol's client would send it. Each function gives a path and a body."""

import json


def chat(conversation, model, stream):
    task = conversation.task
    if conversation.png_base64:
        image = {"url": f"data:image/png;base64,{conversation.png_base64}"}
        task = [{"type": "text", "text": task}, {"type": "image_url", "image_url": image}]
    turns = [{"role": "system", "content": conversation.system}, {"role": "user", "content": task}]
    for trip in conversation.round_trips:
        function = {"name": trip.tool, "arguments": json.dumps(trip.arguments)}
        call = {"id": trip.call_id, "type": "function", "function": function}
        turns.append({"role": "assistant", "content": trip.remark, "tool_calls": [call]})
        turns.append({"role": "tool", "tool_call_id": trip.call_id, "content": trip.result})
    body = {"model": model, "messages": turns, "stream": stream}
    if conversation.tools:
        body["tools"] = [{"type": "function", "function": _declare(tool, "parameters")} for tool in conversation.tools]
    return "/v1/chat/completions", body


def responses(conversation, model, stream):
    items = [{"type": "message", "role": "user", "content": [{"type": "input_text", "text": conversation.task}]}]
    for trip in conversation.round_trips:
        arguments = json.dumps(trip.arguments)
        items += [
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": trip.remark}]},
            {"type": "function_call", "call_id": trip.call_id, "name": trip.tool, "arguments": arguments},
            {"type": "function_call_output", "call_id": trip.call_id, "output": trip.result},
        ]
    tools = [{"type": "function", "strict": False, **_declare(tool, "parameters")} for tool in conversation.tools]
    body = {"model": model, "instructions": conversation.system, "input": items, "tools": tools}
    return "/v1/responses", {**body, "store": False, "stream": stream}


def messages(conversation, model, stream):
    turns = [{"role": "user", "content": [{"type": "text", "text": conversation.task}]}]
    for trip in conversation.round_trips:
        call = {"type": "tool_use", "id": trip.call_id, "name": trip.tool, "input": trip.arguments}
        result = {"type": "tool_result", "tool_use_id": trip.call_id, "content": trip.result}
        turns.append({"role": "assistant", "content": [{"type": "text", "text": trip.remark}, call]})
        turns.append({"role": "user", "content": [result]})
    system = [{"type": "text", "text": conversation.system, "cache_control": {"type": "ephemeral"}}]
    tools = [_declare(tool, "input_schema") for tool in conversation.tools]
    body = {"model": model, "system": system, "messages": turns, "tools": tools}
    return "/v1/messages", {**body, "max_tokens": 4096, "stream": stream}


def gemini(conversation, model, stream):
    turns = [{"role": "user", "parts": [{"text": conversation.task}]}]
    for trip in conversation.round_trips:
        call = {"id": trip.call_id, "name": trip.tool, "args": trip.arguments}
        result = {"id": trip.call_id, "name": trip.tool, "response": {"output": trip.result}}
        turns.append({"role": "model", "parts": [{"text": trip.remark}, {"functionCall": call}]})
        turns.append({"role": "user", "parts": [{"functionResponse": result}]})
    tools = [{"functionDeclarations": [_declare(tool, "parametersJsonSchema") for tool in conversation.tools]}]
    body = {"systemInstruction": {"parts": [{"text": conversation.system}]}, "contents": turns, "tools": tools}
    return f"/v1beta/models/{model}:{'streamGenerateContent?alt=sse' if stream else 'generateContent'}", body


def _declare(tool, schema_field):
    return {"name": tool.name, "description": tool.description, schema_field: tool.schema}


REQUESTS = {"chat": chat, "responses": responses, "messages": messages, "gemini": gemini}
PROTOCOLS = tuple(REQUESTS)
