"""OpenAI Chat Completions."""

from providers.wire.chat import (
    embeddings,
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
from providers.wire.protocol import ClientProtocol

CHAT = ClientProtocol(
    name="chat",
    label="Chat Completions",
    tidy=tidy.tidy,
    outline=outline.outline,
    read_request=request_in.read_request,
    append_exchange=patch.append_exchange,
    override_sampling=lambda body, settings: body | settings,
    encoder=lambda conversation: stream_out.ChatEncoder(),
    stream_writer=stream_out.ChatStreamWriter,
    error_body=errors.error_body,
    model_list=whole.model_list,
    path=lambda model, stream: "/chat/completions",
    path_pattern="chat/completions",
    forwarded_headers=("openai-beta",),
    embeddings=embeddings.embeddings,
    has_openai_endpoints=True,
    forward=patch.forward,
    write_request=request_out.write_request,
    carries=request_out.carries,
    tool_rules=patch.TOOL_RULES,
    has_late_system=True,
    mender=mender.ChatMender,
    decoder=stream_in.ChatDecoder,
    fold=whole.fold,
    unfold=whole.unfold,
)
