"""Answers in Bedrock's Converse, with Bedrock's model list and embeddings."""

from tests.support.fake.chat import VECTOR
from tests.support.fake.event_stream import CONTENT_TYPE, error, error_frame, event, garbled, token_count
from tests.support.fake.exchange import Piece, new_id

__all__ = ["CONTENT_TYPE", "embeddings", "error", "error_frame", "garbled", "models", "stream", "token_count", "whole"]

FINISH = {"stop": "end_turn", "length": "max_tokens", "filter": "content_filtered"}


def whole(reply, request, signer):
    content = []
    if reply.reasoning is not None:
        signed = {"text": reply.reasoning, "signature": signer.sign(reply.reasoning)}
        content.append({"reasoningContent": {"reasoningText": signed}})
    if reply.text:
        content.append({"text": reply.whole_text})
    content += [{"toolUse": _tool_use(call) | {"input": call.parsed}} for call in reply.calls]
    return {"output": {"message": {"role": "assistant", "content": content}}, **_stop(reply), **_metadata(reply)}


def stream(reply, request, signer):
    frames = [event("messageStart", role="assistant")]
    for index, (start, deltas) in enumerate(_blocks(reply, signer)):
        if start:  # only a tool call has one
            frames.append(Piece(event("contentBlockStart", contentBlockIndex=index, start=start)))
        for delta in deltas:
            frame = event("contentBlockDelta", contentBlockIndex=index, delta=delta)
            frames.append(frame if "signature" in delta.get("reasoningContent", ()) else Piece(frame))
        frames.append(event("contentBlockStop", contentBlockIndex=index))
    return frames, [event("messageStop", **_stop(reply)), event("metadata", **_metadata(reply))]


def models(names):
    """Foundation models only. Script the endpoint `profiles` to list inference profiles too."""
    return {"modelSummaries": [{"modelId": name, "inferenceTypesSupported": ["ON_DEMAND"]} for name in names]}


def embeddings(request):
    if "inputText" in request.json:
        return {"embedding": VECTOR, "inputTextTokenCount": 1}
    return {"embeddings": {"float": [VECTOR for _ in request.json["texts"]]}, "response_type": "embeddings_by_type"}


def _blocks(reply, signer):
    if reply.reasoning is not None:
        pieces = [*({"text": piece} for piece in reply.reasoning_pieces), {"signature": signer.sign(reply.reasoning)}]
        yield None, [{"reasoningContent": piece} for piece in pieces]
    if reply.text:
        yield None, [{"text": piece} for piece in reply.text_pieces]
    for call in reply.calls:
        yield {"toolUse": _tool_use(call)}, [{"toolUse": {"input": piece}} for piece in call.pieces]


def _tool_use(call):
    return {"toolUseId": call.id or new_id("tooluse_"), "name": call.name}


def _stop(reply):
    return {
        "stopReason": "tool_use" if reply.calls and reply.finish == "stop" else FINISH.get(reply.finish, reply.finish)
    }


def _metadata(reply):
    fields = {"metrics": {"latencyMs": 1}}
    if usage := reply.usage:
        fields["usage"] = {
            "inputTokens": usage.input,
            "outputTokens": usage.total_output,
            "totalTokens": usage.total_input + usage.total_output,
            "cacheReadInputTokens": usage.cache_read,
            "cacheWriteInputTokens": usage.cache_write,
        }
    if reply.model:  # only a prompt router's reply names a model
        routed_to = f"arn:aws:bedrock:us-east-1::foundation-model/{reply.model}"
        fields["trace"] = {"promptRouter": {"invokedModelId": routed_to}}
    return fields
