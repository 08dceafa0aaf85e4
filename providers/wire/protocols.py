"""Every protocol, by the name that connections use."""

from providers.wire.chat import CHAT
from providers.wire.gemini import GEMINI
from providers.wire.messages import MESSAGES
from providers.wire.responses import RESPONSES

__all__ = ["CHAT", "GEMINI", "MESSAGES", "PROTOCOLS", "RESPONSES"]

PROTOCOLS = {protocol.name: protocol for protocol in (CHAT, RESPONSES, MESSAGES, GEMINI)}
