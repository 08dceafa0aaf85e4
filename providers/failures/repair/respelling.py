"""Other ways to ask for the same thing, for the parts of a request that may not be dropped."""

from collections.abc import Iterator

from providers.failures.repair.edits import Edit
from providers.failures.repair.fields import EACH, Field
from providers.failures.repair.rejection import words
from providers.failures.repair.repairs import Repair
from providers.failures.repair.statements import listed_words
from providers.wire.json import Json

_NEEDS_TEXT = words(
    r"(expected|must be|should be)( type| one of)?:? (a |of type )?(valid )?\W{0,2}str(ing)?\b",
    r"unmarshal array .{0,120} of type string",
)
_NEEDS_CONTENT = words(r"non-?empty|(be|is) (empty|blank)|one initialized field|at least 1 character")
_MISSING = words("required|missing")
# Fields of a Responses history that clients leave out, as their values go without saying.
_IMPLIED = (
    Edit("fill", ("input", EACH, "summary"), [], of_type="reasoning"),
    Edit("fill", ("input", EACH, "content", EACH, "annotations"), [], of_type="output_text"),
    Edit("fill", ("input", EACH, "status"), "completed", of_type="message"),
)
_PARTS_IN = {"messages": "content", "contents": "parts"}
AS_TEXT = Repair(edits=(Edit("as_text", ("messages", EACH, "content")),))
_AS_JSON_SCHEMA = {"parameters": "parametersJsonSchema", "responseschema": "responseJsonSchema"}
_ANY_OBJECT = {"type": "json_schema", "json_schema": {"name": "response", "schema": {"type": "object"}}}
_NO_PARAMETERS = {"type": "object", "properties": {}}


def respellings(field: Field, text: str, body: Json) -> Iterator[Repair]:
    root = field.path[0]
    if root == "messages" and _NEEDS_TEXT.search(text):
        yield AS_TEXT
    elif root in _PARTS_IN and _NEEDS_CONTENT.search(text):
        yield Repair(edits=(Edit("drop_blank", (root, EACH, _PARTS_IN[root])),))
    elif field.path == ("input", EACH, "id") or (field.path == ("input",) and _names_an_item(text, field.value)):
        yield Repair(edits=(Edit("drop_id", ("input", EACH, "id")),), scope="request")
    elif root == "input" and _MISSING.search(text) and (fills := [e for e in _IMPLIED if e.path[-1] in text]):
        yield Repair(edits=tuple(fills))
    elif root == "input" and "content" in field.path and _NEEDS_TEXT.search(text):
        yield Repair(edits=(Edit("as_text", ("input", EACH, "content")),))
    elif field.name in _AS_JSON_SCHEMA and "contents" in body:
        # Gemini's own dialect lacks most keywords, and the field beside it takes the whole schema.
        yield Repair(edits=(Edit.of("rename", field, _AS_JSON_SCHEMA[field.name]),), scope="request")
    elif root == "tools" and "parameters" in text and _MISSING.search(text):
        yield Repair(edits=(Edit("fill", ("tools", EACH, "function", "parameters"), _NO_PARAMETERS),))
    elif root == "tool_choice" and _forces_a_function(body[root]) and "required" in listed_words(text):
        # The gateway itself fails a reply that calls another tool.
        edit = Edit.of("replace", Field((root,), body[root]), "required", this_value=True)
        yield Repair(edits=(edit,), scope="request")
    elif root == "response_format" and body[root] == {"type": "json_object"} and "json_schema" in listed_words(text):
        yield Repair(edits=(Edit.of("replace", Field((root,), body[root]), _ANY_OBJECT, this_value=True),))


def _names_an_item(text: str, items: object) -> bool:
    quoted = set(text.replace('"', "'").split("'")[1::2])
    return isinstance(items, list) and any(isinstance(item, dict) and str(item.get("id")) in quoted for item in items)


def _forces_a_function(choice: object) -> bool:
    return isinstance(choice, dict) and choice.get("type") == "function"
