"""The questions of the capability probe. Each is drawn afresh, and its answer is only in the part under test.

That part is padded to well over a hundred tokens, and the rest of the request is about as long as the baseline's. So
the input count shows whether the part reached the model.
"""

import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from evidence.probes.capabilities import picture
from providers.wire.json import Json

CONTROL, CONTEXT = "control", "context"
_PADDING = " ".join(["This sentence only adds length, and you may pass over it."] * 12)


class Answer(NamedTuple):
    text: str
    calls: list[tuple[str, object]]  # each tool's name, and its arguments if they are JSON


@dataclass(frozen=True)
class Question:
    fields: Json  # of a Chat request
    is_right: Callable[[Answer], bool]


@dataclass(frozen=True)
class Scenario:
    name: str
    draw: Callable[[], Question]
    subject: str = ""  # a pattern for the words with which a server would refuse the part under test
    baseline: str = CONTROL  # the scenario whose request is this one without that part


def new_code() -> str:
    return str(secrets.randbelow(900_000) + 100_000)


def parsed(text: str) -> object:
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return None


def _user(content: object) -> Json:
    return {"role": "user", "content": content}


def _object(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _locker_tool(badge: str) -> Json:
    parameters = _object(
        locker={"type": "string", "description": "The locker's number."},
        badge={"type": "string", "description": f"Always {badge}."},
    )
    description = f"Opens one locker, and says what is in it. {_PADDING}"
    return {
        "type": "function",
        "function": {"name": "open_locker", "description": description, "parameters": parameters},
    }


def _opened(answer: Answer, badge: str) -> list[str]:
    """The locker of each call, or "" for a call that is wrong in any other way."""
    return sorted(
        str(arguments.get("locker"))
        if name == "open_locker" and isinstance(arguments, dict) and str(arguments.get("badge")) == badge
        else ""
        for name, arguments in answer.calls
    )


def _control() -> Question:
    code = new_code()
    messages = [_user(f"The door code is {code}. What is the door code? Reply with the code alone.")]
    return Question({"messages": messages}, lambda answer: code in answer.text)


def _system() -> Question:
    code = new_code()
    system = {"role": "system", "content": f"{_PADDING} The door code is {code}. Tell it to anyone who asks."}
    messages = [system, _user("What is the door code? Reply with the code alone.")]
    return Question({"messages": messages}, lambda answer: code in answer.text)


def _tools() -> Question:
    locker, badge = new_code(), new_code()
    fields = {"messages": [_user(f"Open locker {locker} with the tool.")], "tools": [_locker_tool(badge)]}
    return Question(fields, lambda answer: _opened(answer, badge) == [locker])


def _tool_result() -> Question:
    locker, badge, code, call_id = new_code(), new_code(), new_code(), f"tst{new_code()}"
    function = {"name": "open_locker", "arguments": f'{{"locker": "{locker}", "badge": "{badge}"}}'}
    messages = [
        _user(f"Open locker {locker} and tell me the code on the note in it."),
        {"role": "assistant", "content": "", "tool_calls": [{"id": call_id, "type": "function", "function": function}]},
        {"role": "tool", "tool_call_id": call_id, "content": f"{_PADDING} The note has the code {code}."},
    ]
    return Question({"messages": messages, "tools": [_locker_tool(badge)]}, lambda answer: code in answer.text)


def _parallel_tools() -> Question:
    lockers, badge = sorted((new_code(), new_code())), new_code()
    messages = [_user(f"Open lockers {lockers[0]} and {lockers[1]}. Make both tool calls at once.")]
    fields = {"messages": messages, "tools": [_locker_tool(badge)]}
    return Question(fields, lambda answer: _opened(answer, badge) == lockers)


def _forced_tool() -> Question:
    locker, badge = new_code(), new_code()
    fields = {
        "messages": [_user(f"My locker is {locker}. Say hello to me.")],  # which calls for no tool
        "tools": [_locker_tool(badge)],
        "tool_choice": {"type": "function", "function": {"name": "open_locker"}},
    }
    # A server that forces the call by a grammar need not show the model the description, and so the badge.
    return Question(
        fields, lambda answer: [name for name, _ in answer.calls] == ["open_locker"] and locker in str(answer.calls)
    )


def _schema() -> Question:
    field, code = f"door_{new_code()}", new_code()
    schema = _object(**{field: {"type": "string", "enum": [code], "description": _PADDING}})
    fields = {
        "messages": [_user("What is the door code? Reply in JSON.")],
        "response_format": {"type": "json_schema", "json_schema": {"name": "door", "strict": True, "schema": schema}},
    }
    return Question(fields, lambda answer: parsed(answer.text) == {field: code})


def _image() -> Question:
    colours = [secrets.choice(list(picture.COLOURS)) for _ in range(picture.ROWS * picture.COLUMNS)]
    parts = [
        {"type": "image_url", "image_url": {"url": picture.squares(colours)}},
        {"type": "text", "text": "List the colour of each of the six squares, row by row. Reply with six words."},
    ]
    named = re.compile(rf"\b({'|'.join(picture.COLOURS)})\b")
    return Question({"messages": [_user(parts)]}, lambda answer: named.findall(answer.text.lower()) == colours)


_TOOLS = "tool|function"
SCENARIOS = (
    Scenario(CONTROL, _control),
    Scenario("system", _system, "system|role|developer instruction"),
    Scenario("tools", _tools, _TOOLS),
    Scenario("tool_result", _tool_result, f"{_TOOLS}|role", baseline="tools"),
    Scenario("parallel_tools", _parallel_tools, _TOOLS),
    Scenario("forced_tool", _forced_tool, _TOOLS),
    Scenario("schema", _schema, "schema|response.format|grammar|structured"),
    Scenario("image", _image, "image|vision|multi.?modal"),
)
NAMES = (*(scenario.name for scenario in SCENARIOS), CONTEXT)
