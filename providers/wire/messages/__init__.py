"""Anthropic Messages."""

from providers.wire.chat.patch import append_exchange
from providers.wire.messages import (
    blocks_out,
    errors,
    outline,
    patch,
    request_in,
    request_out,
    stream_in,
    stream_out,
    whole,
)
from providers.wire.protocol import Protocol

MESSAGES = Protocol(
    name="messages",
    outline=outline.outline,
    read_request=request_in.read_request,
    append_exchange=append_exchange,  # plain text turns are spelled as in Chat
    override_sampling=patch.override_sampling,
    encoder=lambda conversation: stream_out.MessagesEncoder(),
    outlet=stream_out.MessagesOutlet,
    error_body=errors.error_body,
    model_list=whole.model_list,
    path=lambda model, stream: "/messages",
    forward=patch.forward,
    write_request=request_out.write_request,
    carries=blocks_out.carries,
    tool_rules=patch.TOOL_RULES,
    has_late_system=False,  # only the newest models take one
    decoder=stream_in.MessagesDecoder,
    fold=whole.fold,
    unfold=whole.unfold,
)
