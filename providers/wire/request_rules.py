"""The rules that every request must meet, whatever its protocol."""

from collections.abc import Collection, Iterable, Sequence

from providers.wire.conversation import ToolChoice
from providers.wire.errors import InvalidRequest


def find_prefill(place: str, roles: Sequence[str], known: Collection[str]) -> str | None:
    """Checks the roles of the list at `place`, and gives the place of a final assistant message, if there is one."""
    if unknown := set(roles).difference(known):
        index = next(index for index, role in enumerate(roles) if role in unknown)
        raise InvalidRequest(f"Unknown role {roles[index][:40]!r} at `{place}[{index}]`; use {', '.join(known)}.")
    for index in reversed(range(len(roles))):
        if roles[index] not in ("system", "developer"):
            return f"{place}[{index}]" if roles[index] in ("assistant", "model") else None
    if not roles:
        raise InvalidRequest(f"`{place}` must hold at least one message.")
    return None


def check_tools(names: Iterable[str], choice: ToolChoice | None, *, has_unnamed: bool = False) -> None:
    """Checks tool names and `tool_choice`. `has_unnamed` says that provider-run tools are declared too."""
    declared: set[str] = set()
    for name in names:
        if name in declared:
            raise InvalidRequest(f"`tools` declares {name[:128]!r} more than once, in different ways.")
        declared.add(name)
    if choice is None:
        return
    for name in choice.names:
        if name not in declared:
            raise InvalidRequest(f"`tool_choice` names {name[:128]!r}, which is not declared in `tools`.")
    if choice.mode == "required" and not declared and not has_unnamed:
        raise InvalidRequest("`tool_choice` demands a tool call, but `tools` declares none.")
