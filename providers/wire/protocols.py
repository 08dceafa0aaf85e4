"""Every protocol, by the name that connections use."""

from providers.wire.chat import CHAT
from providers.wire.converse import CONVERSE
from providers.wire.gemini import GEMINI
from providers.wire.messages import MESSAGES
from providers.wire.protocol import Protocol
from providers.wire.responses import RESPONSES

__all__ = ["CHAT", "CLIENT_PROTOCOLS", "GEMINI", "MESSAGES", "PROTOCOLS", "RESPONSES"]

CLIENT_PROTOCOLS = (CHAT, RESPONSES, MESSAGES, GEMINI)
PROTOCOLS: dict[str, Protocol] = {protocol.name: protocol for protocol in (*CLIENT_PROTOCOLS, CONVERSE)}
