"""Amazon Bedrock's Converse API. Only upstreams speak it."""

from providers.wire import bedrock
from providers.wire.converse import blocks_out, embeddings, mender, request_out, stream_in, whole
from providers.wire.event_stream import EventStreamFramer
from providers.wire.protocol import Protocol, TokenCount

CONVERSE = Protocol(
    name="converse",
    label="Converse",
    path=lambda model, stream: bedrock.model_path(model, "converse-stream" if stream else "converse"),
    path_pattern=r"model/.+/converse(?:-stream)?",
    framer=EventStreamFramer,
    write_request=request_out.write_request,
    has_cloud_identity=True,
    carries=blocks_out.carries,
    tool_rules=request_out.TOOL_RULES,
    has_late_system=False,
    mender=mender.ConverseMender,
    decoder=stream_in.ConverseDecoder,
    unfold=whole.unfold,
    models_path=bedrock.FOUNDATION_MODELS,
    further_models_paths=bedrock.INFERENCE_PROFILES,
    models_root=bedrock.control_plane,
    read_models=bedrock.read_models,
    token_count=TokenCount(request_out.count_request, "inputTokens"),
    embeddings=embeddings.embeddings,
    max_embedding_inputs=1,  # Titan's limit; the catalog raises it for Cohere
)
