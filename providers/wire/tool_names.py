"""Tool names and call ids that a target takes. A legal one stays; any other maps to the same thing every time."""

import hashlib
import re

from providers.wire.conversation import Value

_ID_SHAPES = {"safe": re.compile(r"[A-Za-z0-9_-]{1,40}"), "nine": re.compile(r"[A-Za-z0-9]{9}")}
_ALPHANUMERIC = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"


class ToolRules(Value, frozen=True):
    name: re.Pattern[str]
    call_id: re.Pattern[str]

    def id_shape(self, quirk: str) -> re.Pattern[str]:
        return _ID_SHAPES.get(quirk, self.call_id)


def legal_id(call_id: str, shape: re.Pattern[str]) -> str:
    """Nine letters and digits suit every target."""
    return call_id if shape.fullmatch(call_id) else digest(call_id)


def legal_name(name: str, shape: re.Pattern[str]) -> str:
    """Keeps as much as it can, since the model reads the name."""
    if shape.fullmatch(name):
        return name
    readable = re.sub(r"[^A-Za-z0-9_-]", "_", name)[-53:]
    return f"{'' if readable[:1].isalpha() else '_'}{readable}_{digest(name)}"


def digest(text: str) -> str:
    return "".join(_ALPHANUMERIC[byte % 62] for byte in hashlib.blake2b(text.encode(), digest_size=9).digest())
