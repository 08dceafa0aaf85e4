"""OpenAI Chat Completions."""

from providers.wire.chat import errors, outline, patch, request_in, request_out, stream_in, stream_out, whole
from providers.wire.protocol import Protocol

CHAT = Protocol(
    name="chat",
    outline=outline.outline,
    read_request=request_in.read_request,
    append_exchange=patch.append_exchange,
    override_sampling=lambda body, settings: body | settings,
    encoder=lambda conversation: stream_out.ChatEncoder(),
    outlet=stream_out.ChatOutlet,
    error_body=errors.error_body,
    model_list=whole.model_list,
    path=lambda model, stream: "/chat/completions",
    forward=patch.forward,
    write_request=request_out.write_request,
    carries=request_out.carries,
    tool_rules=patch.TOOL_RULES,
    has_late_system=True,
    decoder=stream_in.ChatDecoder,
    fold=whole.fold,
    unfold=whole.unfold,
)
