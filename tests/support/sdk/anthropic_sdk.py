"""Messages through the `anthropic` SDK."""

import anthropic

from tests.support.fake.answers import Call, Usage
from tests.support.sdk.base import Conversation, Result, base64_text, given, http_client

FINISH = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "refusal": "filter",
}


class MessagesConversation(Conversation):
    ERRORS = (anthropic.APIError,)

    @staticmethod
    def connect(url, key):
        return anthropic.Anthropic(base_url=url, api_key=key, max_retries=0, http_client=http_client())

    def _user(self, text, image):
        return {"role": "user", "content": _with_image(text, image)}

    def _results(self, results):
        blocks = [
            {"type": "tool_result", "tool_use_id": call.id, "content": _with_image(output, image)}
            for call, output, image in results
        ]
        return [{"role": "user", "content": blocks}]

    def _ask(self, history, stream, heard):
        options = given(
            model=self.model,
            messages=history,
            system=self.system,
            max_tokens=self.max_tokens or 4096,
            tools=[
                {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
                for tool in self.tools
            ],
            output_config=self.schema and {"format": {"type": "json_schema", "schema": self.schema}},
            thinking={"type": "enabled", "budget_tokens": 2048} if self.reasoning else None,
            extra_headers=self.headers,
            extra_body=given(temperature=self.temperature) | self.extra,  # the SDK has no sampling parameters
        )
        message = self._stream(options, heard) if stream else self.sdk.messages.create(**options)
        result = Result(
            text="".join(block.text for block in message.content if block.type == "text"),
            reasoning="".join(block.thinking for block in message.content if block.type == "thinking"),
            calls=[Call(block.name, block.input, block.id) for block in message.content if block.type == "tool_use"],
            finish=FINISH.get(message.stop_reason, message.stop_reason),
            usage=message.usage and _usage(message.usage),
            model=message.model,
            native=message,
        )
        return result, [{"role": "assistant", "content": message.content}]

    def _stream(self, options, heard):
        with self.sdk.messages.stream(**options) as events:
            heard.extend(events.text_stream)
            return events.get_final_message()


def _with_image(text, image):
    if image is None:
        return text
    source = {"type": "base64", "media_type": "image/png", "data": base64_text(image)}
    return [{"type": "text", "text": text}, {"type": "image", "source": source}]


def _usage(usage):
    reasoning = usage.output_tokens_details.thinking_tokens if usage.output_tokens_details else 0
    read, write = usage.cache_read_input_tokens or 0, usage.cache_creation_input_tokens or 0
    return Usage(usage.input_tokens, usage.output_tokens - reasoning, read, write, reasoning)
