"""Chat Completions and Responses through the `openai` SDK."""

import json

import openai
from openai.lib.streaming.chat import ChatCompletionStreamState

from tests.support.fake.answers import Call, Usage
from tests.support.sdk.base import ClientError, Conversation, Result, data_url, given, http_client

FINISH = {"content_filter": "filter", "max_output_tokens": "length"}


class OpenAIConversation(Conversation):
    ERRORS = (openai.APIError,)

    @staticmethod
    def connect(url, key):
        return openai.OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0, http_client=http_client())

    def _common(self):
        return given(model=self.model, temperature=self.temperature, extra_headers=self.headers, extra_body=self.extra)


class ChatConversation(OpenAIConversation):
    def _user(self, text, image):
        if image is None:
            return {"role": "user", "content": text}
        parts = [{"type": "text", "text": text}, {"type": "image_url", "image_url": {"url": data_url(image)}}]
        return {"role": "user", "content": parts}

    def _results(self, results):
        messages = [{"role": "tool", "tool_call_id": call.id, "content": output} for call, output, _ in results]
        return messages + [self._user("The tool's image:", image) for _, _, image in results if image]

    def _ask(self, history, stream, heard):
        options = self._common() | given(
            messages=[{"role": "system", "content": self.system}, *history] if self.system else history,
            tools=[{"type": "function", "function": vars(tool)} for tool in self.tools],
            response_format=self.schema
            and {"type": "json_schema", "json_schema": {"name": "out", "schema": self.schema}},
            reasoning_effort="medium" if self.reasoning else None,
            max_completion_tokens=self.max_tokens,
        )
        completion = self._stream(options, heard) if stream else self.sdk.chat.completions.create(**options)
        [choice] = completion.choices
        message, usage = choice.message, completion.usage
        result = Result(
            text=message.content or "",
            reasoning=getattr(message, "reasoning_content", None) or "",
            calls=[_call(call.function, call.id) for call in message.tool_calls or []],
            finish=FINISH.get(choice.finish_reason, choice.finish_reason),
            usage=usage and _usage(usage.to_dict(), "prompt_tokens", "completion_tokens"),
            model=completion.model,
            native=completion,
        )
        return result, [message.to_dict(exclude_none=True)]

    def _stream(self, options, heard):
        state = ChatCompletionStreamState()
        with self.sdk.chat.completions.create(**options, stream=True, stream_options={"include_usage": True}) as chunks:
            for chunk in chunks:
                heard += [event.delta for event in state.handle_chunk(chunk) if event.type == "content.delta"]
        return state.current_completion_snapshot


class ResponsesConversation(OpenAIConversation):
    def _user(self, text, image):
        return {"role": "user", "content": _with_image(text, image)}

    def _results(self, results):
        return [
            {"type": "function_call_output", "call_id": call.id, "output": _with_image(output, image)}
            for call, output, image in results
        ]

    def _ask(self, history, stream, heard):
        options = self._common() | given(
            input=history,
            instructions=self.system,
            store=False,
            tools=[{"type": "function", "strict": False, **vars(tool)} for tool in self.tools],
            text=self.schema and {"format": {"type": "json_schema", "name": "out", "schema": self.schema}},
            reasoning={"effort": "medium", "summary": "auto"} if self.reasoning else None,
            include=["reasoning.encrypted_content"] if self.reasoning else None,
            max_output_tokens=self.max_tokens,
        )
        response = self._stream(options, heard) if stream else self.sdk.responses.create(**options)
        if response is None:
            return Result(text="".join(heard)), []
        if response.error:
            raise ClientError.from_body(response.error.to_dict())
        thoughts = [item for item in response.output if item.type == "reasoning"]
        calls = [_call(item, item.call_id) for item in response.output if item.type == "function_call"]
        ending = response.incomplete_details.reason if response.incomplete_details else response.status
        result = Result(
            text=response.output_text,
            reasoning="".join(part.text for item in thoughts for part in item.summary or item.content or []),
            calls=calls,
            finish=(FINISH | {"completed": "tool_calls" if calls else "stop"}).get(ending, ending),
            usage=response.usage and _usage(response.usage.to_dict(), "input_tokens", "output_tokens"),
            model=response.model,
            native=response,
        )
        return result, [item.to_dict(exclude_none=True, warnings=False) for item in response.output]

    def _stream(self, options, heard):
        response = None
        with self.sdk.responses.stream(**options) as events:
            for event in events:
                if event.type == "response.output_text.delta":
                    heard.append(event.delta)
                elif event.type == "error":
                    raise ClientError.from_body(event.to_dict())
                elif event.type in ("response.completed", "response.incomplete", "response.failed"):
                    response = event.response
        return response


def _with_image(text, image):
    if image is None:
        return text
    return [
        {"type": "input_text", "text": text},
        {"type": "input_image", "image_url": data_url(image), "detail": "auto"},
    ]


def _call(function, call_id):
    try:
        return Call(function.name, json.loads(function.arguments), call_id)
    except ValueError:
        return Call(function.name, function.arguments, call_id)


def _usage(counts, input_name, output_name):
    details = (counts.get(f"{input_name}_details") or {}) | (counts.get(f"{output_name}_details") or {})
    read, write, reasoning = (details.get(f"{name}_tokens") or 0 for name in ("cached", "cache_write", "reasoning"))
    return Usage(counts[input_name] - read - write, counts[output_name] - reasoning, read, write, reasoning)
