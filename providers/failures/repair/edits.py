"""Changes to single fields of a rendered request.

An edit may be stored, so it holds none of the client's words: a name or value that the protocols do not define is
kept as a digest, and found again by that.
"""

import hashlib
from collections.abc import Callable
from typing import Any, Literal

import msgspec

from providers.failures.repair.fields import EACH, KNOWN, Field, Path, is_empty, plain
from providers.failures.repair.plain_schema import plain_schema
from providers.wire.json import Json, to_text, without

Action = Literal[
    "drop",
    "drop_empty",
    "drop_item",
    "replace",
    "set",
    "at_most",
    "at_least",
    "rename",
    "as_text",
    "drop_id",
    "fill",
    "plain_schema",
    "drop_blank",
    "instruct",
]
Note = Callable[[str], None]
_DIGEST = "#"
_TEXT_PARTS = ("text", "input_text", "output_text")
_WHOLE_WITHOUT_ID = ("message", "function_call", "function_call_output", "custom_tool_call", "custom_tool_call_output")


def label(value: object) -> str:
    """What may be stored of a field's name or value: itself if the protocols define it, or else a digest."""
    text = value if isinstance(value, str) else to_text(value)
    if text == EACH or (
        len(text) <= 40 and text.isascii() and text.replace(".", "").isidentifier() and plain(text) in KNOWN
    ):
        return text
    return _DIGEST + hashlib.blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()


class Edit(msgspec.Struct, frozen=True, omit_defaults=True):
    action: Action
    path: Path  # of labels
    to: Any = None  # the new value, bound or name, as the upstream stated it
    given: str = ""  # the label of the only value that it applies to, if it does not apply to all
    of_type: str = ""  # of the only objects that it applies to, likewise

    @classmethod
    def of(cls, action: Action, field: Field, to: object = None, *, this_value: bool = False) -> "Edit":
        return cls(action, tuple(map(label, field.path)), to, label(field.value) if this_value else "")

    def __str__(self) -> str:
        place = _shown(tuple("(a client's own field)" if name.startswith(_DIGEST) else name for name in self.path))
        given = f" {self.given}" if self.given and not self.given.startswith(_DIGEST) else ""
        match self.action:
            case "drop" | "drop_empty":
                return f"drop {'empty ' if self.action == 'drop_empty' else ''}{place}{given}"
            case "drop_item":
                return f"drop{given or ' an item'} from {place}"
            case "drop_blank":
                return f"drop empty parts from {place}"
            case "instruct":
                return f"add an instruction to {place}"
            case "drop_id":
                return f"drop {place}"
            case "fill":
                return f"add {place}"
            case "as_text":
                return f"send {place} as plain text"
            case "plain_schema":
                return f"send {place} in a plainer form"
            case "at_most" | "at_least":
                return f"{place} {self.action.replace('_', ' ')} {self.to}"
        return f"send {place}{given} as {_said(self.to)}"

    def applied_to(self, body: Json, note: Note) -> Json:
        """The body with this change, which `note` is told of. The given body stays as it is."""
        edited: Json = self._within(body, (), note)
        return edited

    def _within(self, holder: Any, above: Path, note: Note) -> Any:
        wanted, is_last = self.path[len(above)], len(above) == len(self.path) - 1
        if wanted == EACH and isinstance(holder, list) and not is_last:
            return [self._within(item, (*above, EACH), note) for item in holder]
        if not isinstance(holder, dict) or (is_last and self.of_type and holder.get("type") != self.of_type):
            return holder
        name = next((key for key in holder if label(key) == wanted), "") if wanted.startswith(_DIGEST) else wanted
        if name not in holder and not (is_last and self.action in ("set", "fill")):
            return holder
        if is_last:
            return self._changed(holder, name, _shown((*above, name)), note)
        return holder | {name: self._within(holder[name], (*above, name), note)}

    def _changed(self, holder: Json, name: str, place: str, note: Note) -> Json:
        value = holder.get(name)
        if self.action == "drop_item":
            if not isinstance(value, list) or self.given not in map(label, value):
                return holder
            note(f"dropped {place}.{'*' if self.given.startswith(_DIGEST) else self.given}")
            return holder | {name: [item for item in value if label(item) != self.given]}
        if self.given and label(value) != self.given:
            return holder
        match self.action, value:
            case "drop" | "drop_empty", _ if self.action == "drop" or is_empty(value):
                note(f"dropped {place}")
                return without(holder, name)
            case "replace" | "set", _ if value != self.to:
                note(f"sent {place} as {_said(self.to)}")
                return holder | {name: self.to}
            case "at_most", list() if len(value) > self.to:
                note(f"dropped {place} after the first {self.to}")
                return holder | {name: value[: self.to]}
            case "at_most" | "at_least", int() | float() if self._is_beyond(value):
                note(f"{'clamped' if self.action == 'at_most' else 'raised'} {place} to {self.to}")
                return holder | {name: self.to}
            case "as_text", list() | None if "role" in holder and all(map(_is_text, value or ())):
                note(f"sent {place} as plain text")
                return holder | {name: "\n".join(part["text"] for part in value or ())}
            case "plain_schema", dict() if (schema := plain_schema(value)) != value:
                note(f"sent {place} in a plainer form")
                return holder | {name: schema}
            case "drop_blank", list() if 0 < len(kept := [part for part in value if not _is_blank(part)]) < len(value):
                note(f"dropped empty parts from {place}")
                return holder | {name: kept}
            case "instruct", list() | str():
                note(f"added an instruction to {place}")
                turns = value if isinstance(value, list) else [{"role": "user", "content": value}]
                return holder | {name: [{"role": "system", "content": self.to}, *turns]}
            case "drop_id", _ if holder.get("type", "message") in _WHOLE_WITHOUT_ID:
                note(f"dropped {place}")
                return without(holder, name)
            case "fill", None:
                note(f"added {place}")
                return holder | {name: self.to}
            case "rename", _:
                note(f"sent {place} as {self.to}")
                return _with(without(holder, name), self.to.split("."), value)
        return holder

    def _is_beyond(self, value: float) -> bool:
        return bool(value > self.to if self.action == "at_most" else value < self.to)


def _is_text(part: object) -> bool:
    return isinstance(part, dict) and part.get("type") in _TEXT_PARTS and isinstance(part.get("text"), str)


def _is_blank(part: object) -> bool:
    return part in ({}, {"text": ""}, {"text": None}, {"type": "text", "text": ""})


def _with(holder: Json, path: list[str], value: object) -> Json:
    name, *rest = path
    inner = holder.get(name)
    return holder | {name: _with(inner if isinstance(inner, dict) else {}, rest, value) if rest else value}


def _shown(path: Path) -> str:
    return ".".join(name[:60] for name in path).replace(f".{EACH}", "[]")


def _said(value: object) -> str:
    return value if isinstance(value, str) else to_text(value)
