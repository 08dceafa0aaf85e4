"""What the Gemini API refuses. Like the real one, it reads field names in camelCase or snake_case."""

import base64
import re

from tests.support.fake.exchange import names, require

FIELDS = names(
    """model contents systemInstruction tools toolConfig generationConfig safetySettings cachedContent serviceTier
    store"""
)
CONFIG_FIELDS = names(
    """candidateCount frequencyPenalty presencePenalty logprobs responseLogprobs maxOutputTokens mediaResolution
    responseMimeType responseSchema responseJsonSchema responseFormat responseModalities seed speechConfig
    imageConfig stopSequences temperature thinkingConfig topK topP"""
)
PART_DATA = names(
    """text inlineData fileData functionCall functionResponse executableCode codeExecutionResult toolCall
    toolResponse"""
)
PART_FIELDS = PART_DATA | {"thought", "thoughtSignature", "videoMetadata", "mediaResolution", "partMetadata"}
DECLARATION_FIELDS = names("""name description parameters parametersJsonSchema response responseJsonSchema behavior""")
SCHEMA_FIELDS = names(
    """type format title description nullable enum items minItems maxItems properties required minProperties
    maxProperties minLength maxLength pattern example anyOf propertyOrdering default minimum maximum"""
)
PLACEHOLDERS = ("skip_thought_signature_validator", "context_engineering_is_the_way_to_go")
STAND_INS = {*PLACEHOLDERS, *(base64.b64encode(text.encode()).decode() for text in PLACEHOLDERS)}


def check(request, signer):
    if request.endpoint == "count_tokens":
        body = _fields("", request.json, {"contents", "generateContentRequest"})
        body = _fields("generate_content_request", body.get("generateContentRequest", body), FIELDS)
    else:
        body = _fields("", request.json, FIELDS)
    require(body.get("contents"), "* GenerateContentRequest.contents: contents is not specified")
    if body.get("systemInstruction"):
        _parts("system_instruction", body["systemInstruction"], signer)
    _config(_fields("generation_config", body.get("generationConfig") or {}, CONFIG_FIELDS))
    for tool in body.get("tools") or []:
        for index, declaration in enumerate(
            tool.get("functionDeclarations") or tool.get("function_declarations") or []
        ):
            _declaration(f"tools[0].function_declarations[{index}]", declaration)
    turns = _turns(body["contents"], signer)
    if request.endpoint == "generate":
        require(turns[-1][0] == "user", "Please ensure that single turn requests end with a user role.")
        _pairing(turns)
        _signed_calls(turns)


def _fields(place, value, known):
    fields = {re.sub(r"_(.)", lambda match: match[1].upper(), name): item for name, item in value.items()}
    for name in fields:
        require(
            name in known, f"Invalid JSON payload received. Unknown name \"{name}\" at '{place}': Cannot find field."
        )
    return fields


def _turns(contents, signer):
    turns = []
    for index, content in enumerate(contents):
        role, parts = content.get("role") or "user", _parts(f"contents[{index}]", content, signer)
        require(role in ("user", "model"), "Please use a valid role: user, model.")
        if turns and role == turns[-1][0] == "model":  # the SDK replays a streamed turn as one content for each chunk
            turns[-1][1].extend(parts)
        else:
            turns.append((role, parts))
    return turns


def _parts(place, content, signer):
    parts = _fields(place, content, {"role", "parts"}).get("parts")
    require(parts, f"* GenerateContentRequest.{place}.parts: contents.parts must not be empty.")
    parts = [_fields(f"{place}.parts[{index}]", part, PART_FIELDS) for index, part in enumerate(parts)]
    for part in parts:
        require(len(part.keys() & PART_DATA) == 1, f"{place}.parts: required oneof field 'data' must have one field")
        if signature := part.get("thoughtSignature"):
            standard = signature.replace("-", "+").replace("_", "/")
            require(standard in signer.issued or signature in STAND_INS, "Corrupted thought signature.")
        if "functionCall" in part:
            call = _fields(f"{place}.function_call", part["functionCall"], {"id", "name", "args"})
            require(isinstance(call.get("args", {}), dict), f"Invalid value at '{place}.function_call.args'")
        if "functionResponse" in part:
            result = _fields(
                f"{place}.function_response", part["functionResponse"], {"id", "name", "response", "parts"}
            )
            require(result.get("name"), f"{place}.function_response.name: Name cannot be empty.")
            require(isinstance(result.get("response"), dict), f"Invalid value at '{place}.function_response.response'")
    return parts


def _config(config):
    thinking_fields = {"includeThoughts", "thinkingBudget", "thinkingLevel"}
    thinking = _fields("generation_config.thinking_config", config.get("thinkingConfig") or {}, thinking_fields)
    require(
        not {"thinkingBudget", "thinkingLevel"} <= thinking.keys(),
        "You can only set only one of thinking budget and thinking level.",
    )
    require(len(config.get("stopSequences") or []) <= 5, "The number of stop_sequences must not exceed 5.")
    if "responseSchema" in config:
        _schema("generation_config.response_schema", config["responseSchema"])
    if config.keys() & {"responseSchema", "responseJsonSchema"}:
        require(
            config.get("responseMimeType") in ("application/json", "text/x.enum"),
            "A response schema with a response mime type 'text/plain' is unsupported",
        )


def _declaration(place, declaration):
    declaration = _fields(place, declaration, DECLARATION_FIELDS)
    require(
        re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_.:-]{0,127}", declaration["name"]),
        f"* GenerateContentRequest.{place}.name: Invalid function name. Must start with a letter or an underscore.",
    )
    if "parameters" in declaration:
        require("parametersJsonSchema" not in declaration, f"{place}: parameters_json_schema excludes parameters.")
        _schema(f"{place}.parameters", declaration["parameters"])


def _schema(place, schema):
    schema = _fields(place, schema, SCHEMA_FIELDS)
    require(isinstance(schema.get("type", ""), str), f"Proto field is not repeating, cannot start list: {place}.type")
    if schema.get("type", "").lower() == "array":
        require("items" in schema, f"* GenerateContentRequest.{place}.items: missing field.")
        _schema(f"{place}.items", schema["items"])
    for name, child in [*schema.get("properties", {}).items(), *enumerate(schema.get("anyOf", []))]:
        _schema(f"{place}[{name}]", child)


def _pairing(turns):
    waiting, previous = [], None
    for role, parts in turns:
        results = [part["functionResponse"]["name"] for part in parts if "functionResponse" in part]
        require(
            waiting or not results,
            "Please ensure that function response turn comes immediately after a function call turn.",
        )
        require(
            sorted(results) == sorted(waiting),
            "Please ensure that the number of function response parts is equal to the number of function call parts "
            "of the function call turn.",
        )
        waiting = [part["functionCall"]["name"] for part in parts if "functionCall" in part]
        require(
            not waiting or previous == "user",
            "Please ensure that function call turn comes immediately after a user turn or after a function response "
            "turn.",
        )
        previous = role


def _signed_calls(turns):
    """Signatures are demanded since the user last spoke, on the first call of each step."""
    for role, parts in reversed(turns):
        if role == "user" and not any("functionResponse" in part for part in parts):
            return
        calls = [part for part in parts if "functionCall" in part]
        require(
            not calls or calls[0].get("thoughtSignature"),
            "Function call is missing a thought_signature in functionCall parts.",
        )
