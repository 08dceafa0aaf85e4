import json

import pytest

from tests.support.clients import ClientError

# llama.cpp's grammar enforces the enum and ignores `not`, so the natural answer gets through it and is invalid.
SCHEMA = {
    "type": "object",
    "properties": {"city": {"enum": ["Paris", "Rome"], "not": {"const": "Paris"}}},
    "required": ["city"],
    "additionalProperties": False,
}
QUESTION = "What is the capital of France? Answer in JSON."
OPTIONS = {"schema": SCHEMA, "temperature": 0, "max_tokens": 64}


def test_without_reask_the_invalid_answer_is_an_error(any_client):
    with pytest.raises(ClientError) as caught:
        any_client.say("smol/smol", QUESTION, **OPTIONS)
    assert (caught.value.status, caught.value.category) == (422, "structured_output_invalid")
    assert json.loads(caught.value.body["output_content"]) == {"city": "Paris"}


def test_a_reask_gets_a_valid_answer(any_client, stream):
    result = any_client.say("reasking", QUESTION, stream=stream, **OPTIONS)
    assert json.loads(result.text) == {"city": "Rome"}
    assert result.headers["x-turnout-attempts"] == "2"
