"""OpenAI Responses."""

from providers.wire.chat.errors import error_body
from providers.wire.chat.whole import model_list
from providers.wire.protocol import Protocol
from providers.wire.responses import outlet, outline, patch, request_in, request_out, stream_in, stream_out, whole

RESPONSES = Protocol(
    name="responses",
    outline=outline.outline,
    read_request=request_in.read_request,
    append_exchange=patch.append_exchange,
    override_sampling=lambda body, settings: body | settings,
    encoder=stream_out.ResponsesEncoder,
    outlet=outlet.ResponsesOutlet,
    error_body=error_body,
    model_list=model_list,
    path=lambda model, stream: "/responses",
    forward=patch.forward,
    write_request=request_out.write_request,
    carries=request_out.carries,
    tool_rules=patch.TOOL_RULES,
    has_late_system=True,
    decoder=stream_in.ResponsesDecoder,
    fold=whole.fold,
    unfold=whole.unfold,
)
