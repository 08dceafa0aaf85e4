"""The conversations that the probe sends. A marker stands in one message only, so a dropped message loses it."""

from dataclasses import dataclass

from providers.wire.json import Json
from providers.wire.merging import merge_messages

MAX_TOKENS = 256


@dataclass(frozen=True)
class Scenario:
    name: str
    turns: tuple[tuple[str, str | None], ...]  # a role, and the marker that its message asks for

    @property
    def roles(self) -> list[str]:
        return [role for role, _ in self.turns]

    @property
    def markers(self) -> list[str]:
        return [marker for _, marker in self.turns if marker]

    def body(self, model: str, *, merged: bool) -> Json:
        messages = [{"role": role, "content": _text(marker)} for role, marker in self.turns]
        return {
            "model": model,
            "messages": merge_messages(messages) if merged else messages,
            "stream": True,
            "max_tokens": MAX_TOKENS,
            "temperature": 0,
        }


def _text(marker: str | None) -> str:
    if marker:
        return f"Your reply must contain the marker {marker}, along with any other marker that you are given."
    return "Reply with every marker that you have been given, one per line, and nothing else."


CONTROL = Scenario("control", (("system", "PROBE-CONTROL-OK"), ("user", None)))
MULTI_SYSTEM = Scenario(
    "multi_system", (("system", "PROBE-SYSTEM-A-OK"), ("system", "PROBE-SYSTEM-B-OK"), ("user", None))
)
CONSECUTIVE_USER = Scenario(
    "consecutive_user", (("system", None), ("user", "PROBE-USER-A-OK"), ("user", "PROBE-USER-B-OK"))
)
LATE_SYSTEM = Scenario(
    "late_system", (("system", "PROBE-LEADING-OK"), ("user", None), ("system", "PROBE-LATE-OK"), ("user", None))
)

SCENARIOS = (CONTROL, MULTI_SYSTEM, CONSECUTIVE_USER, LATE_SYSTEM)
DECISIVE = (MULTI_SYSTEM, CONSECUTIVE_USER)  # those that the merge changes
