"""The check that a reply calls only tools that `tool_choice` allows. Some servers accept that field and ignore it."""

from dataclasses import dataclass

from providers.attempt import Attempt
from providers.failures.failure import Blame, Failure
from providers.wire.conversation import ToolCall, ToolChoice
from providers.wire.errors import Category
from providers.wire.tool_names import legal_name


@dataclass(frozen=True)
class ToolChoiceCheck:
    choice: ToolChoice  # of mode none, or with names

    @property
    def needs_whole_reply(self) -> bool:
        """Whether to hold the stream: with a list of allowed tools, no other call may reach the client."""
        return bool(self.choice.names) and not self.choice.forced

    async def judge(self, attempt: Attempt) -> Failure | None:
        shape = attempt.call.upstream.account.protocol.tool_rules.name
        names = () if self.choice.mode == "none" else self.choice.names
        allowed = {*names, *(legal_name(name, shape) for name in names)}
        for part in attempt.decoder.parts:
            if type(part) is ToolCall and part.name not in allowed:
                message = f"the model called {part.name[:128]!r}, which `tool_choice` does not allow"
                return Failure(Blame.CHANCE, Category.INVALID_RESPONSE, message)
        return None
