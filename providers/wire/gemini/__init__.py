"""Google's Gemini API: generateContent and streamGenerateContent."""

from providers.wire.gemini import (
    embeddings,
    errors,
    media,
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
from providers.wire.gemini.stream_writers import GeminiStreamWriter, JsonArrayWriter
from providers.wire.protocol import ClientProtocol, TokenCount

__all__ = ["GEMINI", "JsonArrayWriter"]

GEMINI = ClientProtocol(
    name="gemini",
    label="Gemini",
    tidy=tidy.tidy,
    outline=outline.outline,
    read_request=request_in.read_request,
    append_exchange=patch.append_exchange,
    override_sampling=patch.override_sampling,
    encoder=lambda conversation: stream_out.GeminiEncoder(),
    stream_writer=GeminiStreamWriter,
    error_body=errors.error_body,
    model_list=whole.model_list,
    path=patch.path,
    path_pattern=r"models/[^/]+:\w+",
    default_version="/v1beta",
    key_header="x-goog-api-key",
    models_path="/models?pageSize=1000",
    token_count=TokenCount(patch.count_request, "totalTokens"),
    embeddings=embeddings.embeddings,
    max_embedding_inputs=100,
    forward=patch.forward,
    write_request=request_out.write_request,
    carries=media.carries,
    tool_rules=patch.TOOL_RULES,
    has_late_system=False,
    mender=mender.GeminiMender,
    decoder=stream_in.GeminiDecoder,
    fold=whole.fold,
    unfold=whole.unfold,
)
