"""OpenAI Responses."""

from providers.wire.chat.embeddings import embeddings
from providers.wire.chat.errors import error_body
from providers.wire.chat.whole import model_list
from providers.wire.protocol import ClientProtocol, counting_at
from providers.wire.responses import (
    mender,
    outline,
    patch,
    request_in,
    request_out,
    stream_in,
    stream_out,
    stream_writer,
    tidy,
    whole,
)

RESPONSES = ClientProtocol(
    name="responses",
    label="Responses",
    tidy=tidy.tidy,
    outline=outline.outline,
    read_request=request_in.read_request,
    append_exchange=patch.append_exchange,
    override_sampling=lambda body, settings: body | settings,
    encoder=stream_out.ResponsesEncoder,
    stream_writer=stream_writer.ResponsesStreamWriter,
    error_body=error_body,
    model_list=model_list,
    path=lambda model, stream: "/responses",
    path_pattern="responses",
    forwarded_headers=("openai-beta",),
    token_count=counting_at("/responses/input_tokens", object="response.input_tokens"),
    embeddings=embeddings,
    has_openai_endpoints=True,
    forward=patch.forward,
    write_request=request_out.write_request,
    carries=request_out.carries,
    tool_rules=patch.TOOL_RULES,
    has_late_system=True,
    mender=mender.ResponsesMender,
    decoder=stream_in.ResponsesDecoder,
    fold=whole.fold,
    unfold=whole.unfold,
)
