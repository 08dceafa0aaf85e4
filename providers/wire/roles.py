"""The role quirks, for the protocols that keep system text among their messages: Chat and Responses."""

from providers.wire.json import Json
from providers.wire.protocol import Destination

_SYSTEM = ("system", "developer")
_RENAMED = {("developer", "as_system"): "system", ("system", "for_system"): "developer"}


def with_roles(messages: list[Json], destination: Destination) -> list[Json]:
    quirks = destination.quirks
    if quirks.developer_role == "keep" and "as_user" not in (quirks.late_system, quirks.leading_system):
        return messages
    fitted = list(messages)
    # A template that takes system text only before the first user message needs that message too.
    leading = quirks.late_system != "as_user" or any(each.get("role") not in _SYSTEM for each in messages)
    for index, message in enumerate(messages):
        role = message.get("role")
        if role not in _SYSTEM:
            leading = False
        elif message.get("type") not in (None, "message"):  # a Responses item that declares tools has a role too
            continue
        elif (quirks.leading_system if leading else quirks.late_system) == "as_user":
            destination.note(f"{'leading' if leading else 'late'} system message sent as user text")
            fitted[index] = message | {"role": "user"}
        elif renamed := _RENAMED.get((role, quirks.developer_role)):
            destination.note(f"{role} message sent as {renamed}")
            fitted[index] = message | {"role": renamed}
    return fitted
