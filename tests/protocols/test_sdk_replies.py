"""Every stream event, content block and stop reason in the official SDKs' types is handled, or listed as dropped.

An SDK upgrade that brings a new one fails here. Decide what a client of another protocol should get, and list it.
"""

import anthropic.types as claude
import pytest
from anthropic.types import beta
from google.genai import types as google
from openai.types import responses
from openai.types.chat import ChatCompletionMessage, chat_completion, chat_completion_chunk
from openai.types.responses.response import IncompleteDetails

from providers.wire.errors import Garbled
from providers.wire.protocols import CHAT, MESSAGES, PROTOCOLS
from providers.wire.reader import ReplyReader
from tests.protocols.wire.responses_helpers import ASK, render
from tests.support import odd_replies as odd
from tests.support.sdk_types import example, fields, variants, words

# What each stop reason means. "other" keeps its own word, and "failed" fails the attempt.
REASONS = {
    "chat": {
        "stop": "stop tool_calls function_call",  # with no call in the reply
        "length": "length",
        "content_filter": "content_filter",
    },
    "responses": {
        "stop": "completed",
        "length": "max_output_tokens",
        "content_filter": "content_filter",
        "other": "incomplete max_messages steered reasoning_deadline_exceeded",
        "failed": "failed cancelled in_progress queued",
    },
    "messages": {
        "stop": "end_turn stop_sequence tool_use",
        "length": "max_tokens model_context_window_exceeded server_timeout",
        "content_filter": "refusal",
        "other": "pause_turn compaction",
        "failed": "schema_enforcement_failed",
    },
    "gemini": {
        "stop": "STOP",
        "length": "MAX_TOKENS CONTINUATION",
        "content_filter": """SAFETY RECITATION BLOCKLIST PROHIBITED_CONTENT SPII MODEL_ARMOR ESCALATION IMAGE_SAFETY
            IMAGE_PROHIBITED_CONTENT IMAGE_RECITATION""",
        "other": "LANGUAGE OTHER IMAGE_OTHER NO_IMAGE",
        "failed": """FINISH_REASON_UNSPECIFIED MALFORMED_FUNCTION_CALL UNEXPECTED_TOOL_CALL TOO_MANY_TOOL_CALLS
            MISSING_THOUGHT_SIGNATURE MALFORMED_RESPONSE PUP_LIMITED_DISABLED""",
    },
}
SDK_REASONS = {
    "chat": [
        word
        for kind in (chat_completion, chat_completion_chunk)
        for word in words(fields(kind.Choice)["finish_reason"])
    ],
    "responses": [*words(responses.ResponseStatus), *words(fields(IncompleteDetails)["reason"])],
    "messages": [*words(claude.StopReason), *words(beta.BetaStopReason)],
    "gemini": words(google.FinishReason),
}

# Content that only its own protocol can carry. It is relayed there, and elsewhere named as dropped.
DROPPED_CONTENT = {
    "chat": "annotations audio function_call",
    "responses": """file_search_call function_call_output web_search_call computer_call computer_call_output
        reasoning_deadline current_time_reminder clock_call clock_call_output program program_output tool_search_call
        tool_search_output additional_tools compaction image_generation_call code_interpreter_call local_shell_call
        local_shell_call_output shell_call shell_call_output apply_patch_call apply_patch_call_output mcp_call
        mcp_approval_request mcp_approval_response custom_tool_call_output video_metadata_call
        video_metadata_call_output video_read_call video_read_call_output configuration_update""",
    "messages": """server_tool_use web_search_tool_result web_fetch_tool_result advisor_tool_result
        code_execution_tool_result bash_code_execution_tool_result text_editor_code_execution_tool_result
        tool_search_tool_result mcp_tool_use mcp_tool_result container_upload compaction fallback mcp_tool_listing""",
    "gemini": """mediaResolution codeExecutionResult executableCode fileData functionResponse videoMetadata toolCall
        toolResponse audioTranscription mediaProcessing speechMetadata documentMetadata spreadsheetMetadata
        audioMetadata imageMetadata""",
}
HANDLED_CONTENT = {
    "chat": "role content refusal tool_calls",
    # A list of a server's tools is not something that the model said.
    "responses": "message output_text refusal reasoning function_call custom_tool_call mcp_list_tools",
    "messages": "text thinking redacted_thinking tool_use",
    "gemini": "text thought thoughtSignature functionCall inlineData partMetadata",
}
SDK_CONTENT = {
    "chat": fields(chat_completion_chunk.ChoiceDelta) | fields(ChatCompletionMessage),
    "responses": variants(responses.ResponseOutputItem) | variants(fields(responses.ResponseOutputMessage)["content"]),
    "messages": variants(beta.BetaContentBlock) | variants(claude.ContentBlock),
    "gemini": fields(google.Part),
}

HANDLED_EVENTS = """message_start message_delta message_stop content_block_start content_block_delta content_block_stop
    text_delta input_json_delta thinking_delta signature_delta error response.queued response.created
    response.in_progress response.completed response.incomplete response.failed response.output_item.added
    response.output_item.done response.content_part.added response.content_part.done response.output_text.delta
    response.output_text.done response.refusal.delta response.refusal.done response.reasoning_text.delta
    response.reasoning_text.done response.reasoning_summary_part.added response.reasoning_summary_part.done
    response.reasoning_summary_text.delta response.reasoning_summary_text.done response.function_call_arguments.delta
    response.function_call_arguments.done response.custom_tool_call_input.delta response.custom_tool_call_input.done"""
# The progress of dropped content. These too are relayed on their own protocol.
DROPPED_DELTAS = ["citations_delta", "compaction_delta"]
DROPPED_EVENTS = [
    f"response.{subject}.{step}"
    for subject, steps in {
        "audio": "delta done transcript.delta transcript.done",
        "code_interpreter_call": "in_progress interpreting completed",
        "code_interpreter_call_code": "delta done",
        "compaction": "compacting",
        "file_search_call": "in_progress searching completed",
        "image_generation_call": "in_progress generating partial_image completed",
        "mcp_call": "in_progress completed failed",
        "mcp_call_arguments": "delta done",
        "mcp_list_tools": "in_progress completed failed",
        "output_text": "annotation.added",
        "shell_call_command": "added delta done",
        "shell_call_output_content": "delta done",
        "web_search_call": "in_progress searching completed",
    }.items()
    for step in steps.split()
]
SDK_EVENTS = variants(responses.ResponseStreamEvent) | variants(
    claude.RawMessageStreamEvent
    | beta.BetaRawMessageStreamEvent
    | claude.RawContentBlockDelta
    | beta.BetaRawContentBlockDelta
)
each_upstream = pytest.mark.parametrize("upstream", REASONS)
LOW = (odd.block_start(0, type="text", text="Low"), odd.block_stop(0))


def read(upstream, answer, *, translated=False):
    """The reader of a reply, its finish, and the adjustments."""
    protocol, notes, translator = PROTOCOLS[upstream], [], None
    if translated:
        body = {"messages": [ASK], "max_tokens": 99}
        _, notes, translator = render(body, MESSAGES if protocol is CHAT else CHAT, protocol)
    reader = ReplyReader(protocol, protocol.decoder("here", "m"), translator)
    reader.feed(b"".join(answer.body))
    return reader, reader.close(), notes


def ending_with(upstream, reason):
    if upstream == "responses":
        is_status = reason in words(responses.ResponseStatus)
        ending = {"status": reason} if is_status else {"status": "incomplete", "incomplete_details": {"reason": reason}}
        return odd.responses(odd.completed(odd.said("Low"), **ending))
    return {
        "chat": odd.chat({"content": "Low"}, finish=reason),
        "messages": odd.messages(*LOW, reason=reason),
        "gemini": odd.gemini({"text": "Low"}, reason=reason),
    }[upstream]


def holding(upstream, kind):
    return {
        "chat": odd.chat({"content": "Low", kind: {"mark": 1}}),
        "responses": odd.responses(odd.completed(odd.said("Low"), {"type": kind, "mark": 1})),
        "messages": odd.messages(*LOW, odd.block_start(1, type=kind, mark=1), odd.block_stop(1)),
        "gemini": odd.gemini({"text": "Low"}, {kind: {"mark": 1}}),
    }[upstream]


@each_upstream
def test_every_stop_reason_has_a_meaning(upstream):
    found = {}
    for reason in SDK_REASONS[upstream]:
        try:
            found[reason] = read(upstream, ending_with(upstream, reason))[1].reason
        except Garbled:
            found[reason] = "failed"
    assert found == {reason: meaning for meaning, reasons in REASONS[upstream].items() for reason in reasons.split()}


@each_upstream
def test_every_kind_of_content_is_handled_or_named_as_dropped(upstream):
    dropped = DROPPED_CONTENT[upstream].split()
    assert set(SDK_CONTENT[upstream]) == {*dropped, *HANDLED_CONTENT[upstream].split()}
    for kind in dropped:
        assert "'mark': 1" in str(read(upstream, holding(upstream, kind))[0].frames)
        assert f"dropped {kind} from the reply" in read(upstream, holding(upstream, kind), translated=True)[2]


def test_every_stream_event_is_handled_or_listed_as_dropped():
    assert set(SDK_EVENTS) == {*HANDLED_EVENTS.split(), *DROPPED_EVENTS, *DROPPED_DELTAS}


def test_a_dropped_event_is_relayed_on_its_own_protocol_and_harms_no_other():
    for kind in (*DROPPED_EVENTS, *DROPPED_DELTAS):
        event = example(SDK_EVENTS[kind])
        if kind in DROPPED_DELTAS:
            delta = {"type": "content_block_delta", "index": 0, "delta": event}
            upstream, answer = "messages", odd.messages(LOW[0], delta, LOW[1])
        else:
            upstream, answer = "responses", odd.responses(event, odd.completed(odd.said("Low")))
        assert repr(kind) in str(read(upstream, answer)[0].frames)
        whole = CHAT.fold([chunk for chunk, _ in read(upstream, answer, translated=True)[0].frames])
        assert whole["choices"][0]["message"]["content"] == "Low"
