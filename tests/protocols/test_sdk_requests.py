"""Every field and content block of the SDKs' request types is accounted for when a request is translated.

Each is added to a small request, which is then rendered for the three other protocols. `sdk_requests.toml` lists what
comes of each, and says what the four outcomes mean. After an SDK upgrade this fails on whatever is new: carry it or
name it, and then list it.
"""

import copy
import tomllib
from pathlib import Path

import pytest
from anthropic.types import message_create_params as stable
from anthropic.types.beta import message_create_params as beta
from google.genai import types as google
from openai.types.chat import completion_create_params as chat
from openai.types.responses import response_create_params as responses

from providers.wire.errors import InvalidRequest, Unsupported
from providers.wire.protocol import Destination
from providers.wire.protocols import CLIENT_PROTOCOLS
from providers.wire.quirks import Quirks
from providers.wire.request import Request
from tests.protocols.helpers import ASK
from tests.support.sdk_types import example, fields, is_object, item_of, members, options, words

LISTED = Path(__file__).with_name("sdk_requests.toml")
PROTOCOLS = {protocol.name: protocol for protocol in CLIENT_PROTOCOLS}
SCHEMA = {"type": "object", "properties": {}, "additionalProperties": False}
FUNCTIONS = [{"name": name, "parameters": SCHEMA} for name in ("x", "y")]
GEMINI_ASK = {"role": "user", "parts": [{"text": "Tide at A?"}]}
SMALLEST = {
    "chat": {"messages": [ASK, ASK], "tools": [{"type": "function", "function": each} for each in FUNCTIONS]},
    "responses": {"input": [ASK, ASK], "tools": [{"type": "function", **each} for each in FUNCTIONS]},
    "messages": {"messages": [ASK, ASK], "tools": [{"name": name, "input_schema": SCHEMA} for name in ("x", "y")]},
    "gemini": {"contents": [GEMINI_ASK, GEMINI_ASK], "tools": [{"functionDeclarations": FUNCTIONS}]},
}
# What an object needs beyond its type's required fields in order to mean something, by the end of its place.
NEEDS = {
    "messages[assistant]": {"content": "Low."},
    "messages[system]": {"content": "Be brief."},
    "[configuration_update].reasoning": {"effort": "low"},
    "text]": {"text": "Low."},
    "[refusal]": {"refusal": "No."},
    ".input_audio": {"data": "eA=="},
    "custom].custom": {"name": "z"},
    "tool_choice[custom].custom": {"name": "x"},
    "[allowed_tools]": {"tools": [{"type": "function", "name": "x"}]},
    "content[file].file": {"file_data": "eA=="},
    "[input_image]": {"image_url": "https://example.com/a.png"},
    "[input_file]": {"file_data": "eA=="},
    "[image_generation_call]": {"result": "eA=="},
    "[tool_search_call]": {"execution": "client", "call_id": "x"},
    "[tool_search_output]": {"execution": "client", "call_id": "x", "tools": []},
    "[additional_tools]": {"tools": []},
    "[output_text]": {"text": "Low.", "annotations": []},
    "tools[tool_search]": {"execution": "client"},
    "tools[function]": {"name": "z", "parameters": SCHEMA},
    "tools[function].function": {"name": "z", "parameters": SCHEMA},
    "tools[custom]": {"name": "z"},
    "json_schema": {"schema": SCHEMA},
    "[json_schema]": {"schema": SCHEMA},
    "source[url]": {"url": "https://example.com/a"},
    "source[base64]": {"data": "eA=="},
    "contents": {"parts": [{"text": "Low."}]},
    "systemInstruction": {"parts": [{"text": "Be brief."}]},
    ".parts": {"text": "Low."},
    "inlineData": {"mimeType": "image/png", "data": "eA=="},
    "fileData": {"fileUri": "https://example.com/a.png"},
    "functionCall": {"name": "x"},
    "functionResponse": {"name": "x"},
    "functionDeclarations": {"name": "z"},
    "functionCallingConfig": {"mode": "ANY"},
}
# Values to try where the type alone gives none that is valid, by the end of the place.
VALUES = {
    "contents.role": ["model"],
    ".url": ["https://example.com/b"],
    "image_url": ["https://example.com/b.png"],
    "audio_url": ["https://example.com/b.wav"],
    "fileUri": ["https://example.com/b.png"],
    "data": ["eQ=="],
    "mimeType": ["image/gif"],
    "responseMimeType": ["application/json"],
    "responseModalities": [["IMAGE"]],
    "tools[function].name": ["w"],
    "tools[function].function.name": ["w"],
    "tools[custom].name": ["w"],
    "functionDeclarations.name": ["w"],
    "allowed_tools.tools": [[{"type": "function", "function": {"name": "x"}}]],
    "[allowed_tools].tools": [[{"type": "function", "name": "y"}]],
}
SCHEMAS = ("parameters", "schema", "Schema")  # the ends of places that hold the user's own JSON Schema


def root_fields(client):
    if client == "gemini":  # the SDK's config is the request's top level and its generationConfig in one
        generation = fields(google.GenerationConfig)
        config = {name: kind for name, kind in fields(google.GenerateContentConfig).items() if name not in generation}
        own = {"contents": list[google.Content], "systemInstruction": google.Content, "tools": list[google.Tool]}
        return [config | own | {"generationConfig": google.GenerationConfig}]
    roots = {
        "chat": [chat.CompletionCreateParamsBase],
        "responses": [responses.ResponseCreateParamsBase],
        "messages": [beta.MessageCreateParamsBase, stable.MessageCreateParamsBase],
    }
    return list(map(fields, roots[client]))


def by_ending(table, place, default):
    return table[max(found, key=len)] if (found := [end for end in table if place.endswith(end)]) else default


def tag_of(kind):
    tags = words(fields(kind).get("role")) if "type" not in fields(kind) else words(fields(kind)["type"])
    return tags[0] if tags else None


def in_context(entry):
    """A list's entry, where it makes sense: a model's block in the model's turn, and a result after its call."""
    match entry:
        case {"content": [{"type": "tool_use" | "thinking" | "redacted_thinking"}]}:
            return [entry | {"role": "assistant"}]
        case {"content": [{"type": "tool_result"}]}:
            return [{"role": "assistant", "content": [{"type": "tool_use", "id": "x", "name": "x"}]}, entry]
        case {"parts": [{"thought": _} | {"thoughtSignature": _}]}:
            return [entry | {"role": "model"}]
    return [entry]


class Survey:
    """What comes of each place in one client's request type."""

    def __init__(self, client):
        self.client, self.outcomes, self.seen = client, {}, set()
        for root in root_fields(client):
            self.visit_fields("", root, {}, self.body_with)

    def body_with(self, added):
        body = SMALLEST[self.client]
        lists = {name: value for name, value in added.items() if name in body and isinstance(value, list)}
        return body | added | {name: [body[name][0], *in_context(lists[name][0]), *body[name][1:]] for name in lists}

    def rendered(self, body):
        """For each other protocol, its body and the adjustments, or None if it is ruled out."""
        request, results = Request.read(PROTOCOLS[self.client], copy.deepcopy(body), False), []
        for target in PROTOCOLS.values():
            if target is not request.protocol:
                destination = Destination("here", "m", False, Quirks())
                try:
                    if obstacle := request.obstacle(target, destination.quirks):
                        raise obstacle
                    results.append((request.render(target, destination)[0], set(destination.adjusted)))
                except Unsupported:
                    results.append(None)
        return results

    def judge(self, before, bodies):
        found = set()
        for body in bodies:
            for old, new in zip(self.rendered(before), self.rendered(body), strict=True):
                if old is None or new is None:
                    found.add("rules_out" if old else "ignored")
                else:
                    found.add("handled" if new[0] != old[0] else "dropped" if new[1] - old[1] else "ignored")
        return next(outcome for outcome in ("handled", "dropped", "rules_out", "ignored") if outcome in found)

    def record(self, place, before, bodies):
        try:
            outcome = self.judge(before, bodies)
        except InvalidRequest as refusal:
            outcome = f"refused as invalid: {refusal}"
        self.outcomes.setdefault(place, outcome)
        return outcome == "handled"

    def visit_fields(self, owner, annotations, base, put):
        for name, annotation in sorted(annotations.items(), key=lambda field: field[0] not in ("tools", "contents")):
            if (name in ("type", "role") and len(words(annotation)) == 1) or (not owner and name == "model"):
                continue
            self.visit(f"{owner}.{name}".lstrip("."), annotation, put(base), lambda v, n=name: put(base | {n: v}))

    def visit(self, place, annotation, before, put):
        plain, objects = [], []
        for option in options(annotation):
            is_list = item_of(option) is not None
            for member in members(option):
                if place.endswith(SCHEMAS):
                    plain.append(SCHEMA | {"title": "y"})
                elif is_object(member):
                    objects.append((member, (lambda value: put([value])) if is_list else put))
                else:
                    plain += [[value] if is_list else value for value in self.scalars(member)]
        if plain:
            self.record(place, before, map(put, by_ending(VALUES, place, plain)))
        for kind, put_object in objects:
            self.visit_object(f"{place}[{tag}]" if (tag := tag_of(kind)) else place, kind, before, put_object)

    def visit_object(self, place, kind, before, put):
        if kind in self.seen:
            return
        self.seen.add(kind)
        base = self.filled(place, kind)
        is_bare = not base or place.endswith(("[additional_tools]", "[configuration_update]"))
        tried = [
            base,
            *(base | {name: self.sample(f"{place}.{name}", each)} for name, each in fields(kind).items() if is_bare),
        ]
        is_required = put(base) == before
        if is_required or self.record(place, before, map(put, tried)):
            self.visit_fields(place, fields(kind), base, put)

    def sample(self, place, annotation):
        if not is_object(kind := members(annotation)[0]):
            return example(annotation)
        value = self.filled(f"{place}[{tag}]" if (tag := tag_of(kind)) else place, kind)
        return [value] if item_of(options(annotation)[0]) else value

    def filled(self, place, kind):
        base = example(kind) | ({"type": tag_of(kind)} if words(fields(kind).get("type")) else {})
        base |= {name: self.sample(f"{place}.{name}", fields(kind)[name]) for name in base if name != "type"}
        needs = by_ending(NEEDS, place, {})
        return base | {name: value for name, value in needs.items() if name in fields(kind)}

    @staticmethod
    def scalars(member):
        if found := words(member):
            return found
        return {str: ["y"], bytes: ["eQ=="], bool: [True, False], int: [2000], float: [0.5]}.get(member, [{"y": "y"}])


@pytest.mark.parametrize("client", PROTOCOLS)
def test_each_field_and_block_is_handled_or_listed(client):
    lists = tomllib.loads(LISTED.read_text())[client]
    listed = {place: outcome for outcome, places in lists.items() for place in places.split()}
    found = Survey(client).outcomes
    assert len(found) > 50
    assert {place: outcome for place, outcome in found.items() if listed.get(place) != outcome} == {}
    assert not listed.keys() - found.keys()
