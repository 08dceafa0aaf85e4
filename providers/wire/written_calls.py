"""Tool calls in the notations of open-weight models, which reach the text when a server does not parse them."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from providers.wire.conversation import ToolCall
from providers.wire.json import Json, loads, object_at, parse_object, to_text

# Each tool that may be called, with the names of its parameters that are strings.
Tools = Mapping[str, frozenset[str]]

_BAR = "\uff5c"  # DeepSeek's tokens have a full-width bar, and a low block for a space
_DEEPSEEK = f"<{_BAR}tool\u2581"
_DSML_BARS = (_BAR * 2, _BAR, "\u2016", "|")
_DSML = re.compile(rf"(?<=[</])[{_BAR}\u2016|]{{1,2}}DSML[{_BAR}\u2016|]{{1,2}} ?")
OPENERS = (
    *("<tool_call>", "<tool_calls>", "<tools>", "<function_call>", "<function_calls>", "<function=", "<invoke name="),
    *("<minimax:tool_call>", "<seed:tool_call>", "<TOOLCALL>", "[TOOL_CALLS]", "[TOOL_REQUEST]", "<|python_tag|>"),
    *("<|tool_call|>", "<|tool_calls_section_begin|>", "<|tool_call_begin|>", _DEEPSEEK),
    *(f"<{bars}DSML{bars}" for bars in _DSML_BARS),
)
# What stands around and between calls, and says nothing itself.
_WRAPPER = re.compile(
    r"(?:\s|</?(?:\w+:)?(?:tool_?calls?|tools|function_calls?)>|\[(?:TOOL_CALLS|(?:END_)?TOOL_REQUEST)\]"
    r"|<\|(?:python_tag|eo[mt]_id|/?tool_call|tool_calls?(?:_section)?_(?:begin|end))\|>"
    rf"|{_DEEPSEEK}calls?\u2581(?:begin|end){_BAR}>|</function>)*+",
    re.IGNORECASE,
)
_NAME = re.compile(
    rf'<function=([^>\s]+)>|<invoke name="([^"]+)">|(?:function{_DEEPSEEK}sep{_BAR}>|functions\.)?([\w.-]+)(?::\d+)?'
    rf"\s*(?:\[ARGS\]|<\|tool_call_argument_begin\|>|{_DEEPSEEK}sep{_BAR}>|```json)?"
)
_PARAMETER = re.compile(
    r'\s*(?:<parameter(?:=([^>\s]+)| name="([^"]+)"[^>]*)>\n?(.*?)\n?</parameter>'
    r"|<arg_key>([^<]+)</arg_key>\s*<arg_value>(.*?)</arg_value>)",
    re.DOTALL,
)
_END = re.compile(r"\s*(?:</function>|</invoke>|```|(?=</tool_call>))")
_BRACKETS = re.compile(r'"(?:[^"\\]|\\.)*+"?|[][{}]', re.DOTALL)


def callable_tools(body: Json) -> Tools:
    """The functions that a request, in any protocol, lets the model call."""
    choice = body.get("tool_choice") or object_at(object_at(body, "toolConfig"), "functionCallingConfig").get("mode")
    if choice in ("none", "NONE", {"type": "none"}):
        return {}
    tools = {}
    for tool in _objects(body.get("tools")):
        for function in _objects(tool.get("functionDeclarations") or tool.get("function") or tool):
            if type(name := function.get("name")) is str and function.get("type") not in ("custom", "namespace"):
                schema = function.get("parameters") or function.get("input_schema")
                tools[name] = frozenset(_strings_of(schema or function.get("parametersJsonSchema")))
    return tools


def _objects(value: object) -> list[Json]:
    return [one for one in (value if isinstance(value, list) else (value,)) if isinstance(one, dict)]


def _strings_of(schema: object) -> Iterator[str]:
    for name, rules in object_at(schema, "properties").items() if isinstance(schema, dict) else ():
        if isinstance(rules, dict) and "string" in str(rules.get("type") or rules.get("anyOf")).lower():
            yield name


def read_calls(text: str, tools: Tools) -> list[ToolCall]:
    """The calls that `text` consists of. None of them, if it holds anything but whole calls to these tools."""
    text, calls = _DSML.sub("", text), []
    at = _past_wrapper(text, 0)
    while at < len(text):
        found, at = _json_calls(text, at) if text[at] in "{[" else _named_call(text, at, tools)
        if not found or not all(type(name) is str and name in tools and type(given) is dict for name, given in found):
            return []
        calls += [ToolCall("", name, to_text(given)) for name, given in found]
        at = _past_wrapper(text, at)
    return calls


def _past_wrapper(text: str, at: int) -> int:
    return wrapper.end() if (wrapper := _WRAPPER.match(text, at)) else at


def _json_calls(text: str, at: int) -> tuple[list[tuple[Any, Any]], int]:
    value, end = _json_at(text, at)
    found = []
    for call in value if isinstance(value, list) else (value,):
        function = object_at(call, "function") or call if isinstance(call, dict) else {}
        # Arguments under a name that is not known here must not be taken for none.
        rest: Json | None = {} if function.keys() <= {"name", "type", "id"} else None
        given = function.get("arguments", function.get("parameters", rest))
        found.append((function.get("name"), parse_object(given) if isinstance(given, str) else given))
    return found, end


def _named_call(text: str, at: int, tools: Tools) -> tuple[list[tuple[Any, Any]], int]:
    if not (head := _NAME.match(text, at)):
        return [], at
    name, at = head[1] or head[2] or head[3], head.end()
    if text[at : at + 16].lstrip().startswith("{"):
        given, at = _json_at(text, text.index("{", at))
        return [(name, given)], end.end() if (end := _END.match(text, at)) else at
    given = {}
    while parameter := _PARAMETER.match(text, at):
        key, value, at = parameter[1] or parameter[2] or parameter[4], parameter[3] or parameter[5], parameter.end()
        given[key] = value or "" if key in tools.get(name, ()) else _typed(value or "")
    # Without its closing tag, a call may have lost its last parameters.
    return ([(name, given)], end.end()) if (end := _END.match(text, at)) else ([], at)


def _json_at(text: str, at: int) -> tuple[Any, int]:
    depth = 0
    for token in _BRACKETS.finditer(text, at):
        depth += (token[0] in "{[") - (token[0] in "]}")
        if not depth:
            return _typed(text[at : token.end()]), token.end()
    return None, at


def _typed(value: str) -> Any:
    try:
        return loads({"True": "true", "False": "false", "None": "null"}.get(value, value))
    except (msgspec.DecodeError, RecursionError):
        return value
