"""Anthropic Messages."""

from providers.wire.chat.patch import append_exchange
from providers.wire.messages import (
    blocks_out,
    errors,
    mender,
    outline,
    patch,
    request_in,
    request_out,
    stream_in,
    stream_out,
    tidy,
    whole,
)
from providers.wire.protocol import ClientProtocol, counting_at

MESSAGES = ClientProtocol(
    name="messages",
    label="Messages",
    tidy=tidy.tidy,
    outline=outline.outline,
    read_request=request_in.read_request,
    append_exchange=append_exchange,  # plain text turns are spelled as in Chat
    override_sampling=patch.override_sampling,
    encoder=lambda conversation: stream_out.MessagesEncoder(),
    stream_writer=stream_out.MessagesStreamWriter,
    error_body=errors.error_body,
    model_list=whole.model_list,
    path=lambda model, stream: "/messages",
    path_pattern="messages",
    default_version="/v1",
    key_header="x-api-key",
    headers={"anthropic-version": "2023-06-01"},
    forwarded_headers=("anthropic-version", "anthropic-beta"),
    models_path="/models?limit=1000",
    token_count=counting_at("/messages/count_tokens"),
    forward=patch.forward,
    write_request=request_out.write_request,
    carries=blocks_out.carries,
    tool_rules=patch.TOOL_RULES,
    has_late_system=False,  # only the newest models take one
    mender=mender.MessagesMender,
    decoder=stream_in.MessagesDecoder,
    fold=whole.fold,
    unfold=whole.unfold,
)
