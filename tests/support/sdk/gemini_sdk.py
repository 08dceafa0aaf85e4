"""Gemini through the `google-genai` SDK."""

import functools

import httpx2
from google import genai
from google.genai import errors, types

from tests.support.fake.answers import Call, Usage
from tests.support.sdk.base import TIMEOUT, Conversation, Result, given, http_client, ssl_context

FINISH = {"STOP": "stop", "MAX_TOKENS": "length", "SAFETY": "filter", "PROHIBITED_CONTENT": "filter"}


class GeminiConversation(Conversation):
    ERRORS = (errors.APIError,)

    @staticmethod
    def connect(url, key):
        options = types.HttpOptions(
            base_url=url,
            timeout=TIMEOUT * 1000,
            httpx_client=http_client(),
            # Given these two, the SDK builds no SSL context of its own.
            httpx_async_client=_unused_async_client(),
            async_client_args={"ssl": ssl_context()},
        )
        return genai.Client(api_key=key, vertexai=False, http_options=options)

    def _user(self, text, image):
        images = [types.Part.from_bytes(data=image, mime_type="image/png")] if image else []
        return types.Content(role="user", parts=[types.Part(text=text), *images])

    def _results(self, results):
        parts = []
        for call, output, image in results:
            images = image and [types.FunctionResponsePart.from_bytes(data=image, mime_type="image/png")]
            response = types.FunctionResponse(id=call.id, name=call.name, response={"output": output}, parts=images)
            parts.append(types.Part(function_response=response))
        return [types.Content(role="user", parts=parts)]

    def _ask(self, history, stream, heard):
        options = {"model": self.model, "contents": history, "config": self._config()}
        chunks = []
        models = self.sdk.models
        for chunk in models.generate_content_stream(**options) if stream else [models.generate_content(**options)]:
            chunks.append(chunk)
            heard += [part.text for part in chunk.parts or [] if part.text and not part.thought]
        parts = [part for chunk in chunks for part in chunk.parts or []]
        functions = [part.function_call for part in parts if part.function_call]
        candidates = [chunk.candidates[0] for chunk in chunks if chunk.candidates]
        ending = _last(candidate.finish_reason and candidate.finish_reason.value for candidate in candidates)
        usage = _last(chunk.usage_metadata for chunk in chunks)
        result = Result(
            text="".join(heard),
            reasoning="".join(part.text or "" for part in parts if part.thought),
            calls=[Call(function.name, function.args or {}, function.id) for function in functions],
            finish="tool_calls" if functions and ending == "STOP" else FINISH.get(ending, ending),
            usage=usage and _usage(usage),
            model=_last(chunk.model_version for chunk in chunks),
            native=chunks if stream else chunks[0],
        )
        # One content for each chunk, as the SDK's own `chats` keeps a streamed turn.
        return result, [candidate.content for candidate in candidates if candidate.content and candidate.content.parts]

    def _config(self):
        declarations = [
            {"name": tool.name, "description": tool.description, "parameters_json_schema": tool.parameters}
            for tool in self.tools
        ]
        return given(
            system_instruction=self.system,
            tools=declarations and [{"function_declarations": declarations}],
            response_json_schema=self.schema,
            response_mime_type=self.schema and "application/json",
            thinking_config={"include_thoughts": True, "thinking_budget": 2048} if self.reasoning else None,
            max_output_tokens=self.max_tokens,
            temperature=self.temperature,
            automatic_function_calling={"disable": True},
            http_options={"headers": self.headers, "extra_body": self.extra},
        )


@functools.cache
def _unused_async_client():
    return httpx2.AsyncClient(verify=ssl_context(), trust_env=False)


def _last(values):
    return next(filter(None, reversed(list(values))), None)


def _usage(usage):
    cached = usage.cached_content_token_count or 0
    fresh = (usage.prompt_token_count or 0) - cached
    return Usage(fresh, usage.candidates_token_count or 0, cached, 0, usage.thoughts_token_count or 0)
