"""Google's Gemini API: generateContent and streamGenerateContent."""

from providers.wire.gemini import errors, media, outline, patch, request_in, request_out, stream_in, stream_out, whole
from providers.wire.gemini.outlets import ArrayOutlet, GeminiOutlet
from providers.wire.protocol import Protocol

__all__ = ["GEMINI", "ArrayOutlet"]

GEMINI = Protocol(
    name="gemini",
    outline=outline.outline,
    read_request=request_in.read_request,
    append_exchange=patch.append_exchange,
    override_sampling=patch.override_sampling,
    encoder=lambda conversation: stream_out.GeminiEncoder(),
    outlet=GeminiOutlet,
    error_body=errors.error_body,
    model_list=whole.model_list,
    path=patch.path,
    forward=patch.forward,
    write_request=request_out.write_request,
    carries=media.carries,
    tool_rules=patch.TOOL_RULES,
    has_late_system=False,
    decoder=stream_in.GeminiDecoder,
    fold=whole.fold,
    unfold=whole.unfold,
)
