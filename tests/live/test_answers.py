import pytest

from tests.support.clients import Call, Client, ClientError, Tool

QUESTION = "What is the capital of France?"


@pytest.fixture(scope="module")
def prompt_tokens(servers):
    """The question's length, as the server counts it with no gateway in between."""
    return Client("chat", servers["smol"].removesuffix("/v1")).say("smol", QUESTION, max_tokens=1).usage.total_input


def test_the_server_answers_behind_a_dead_first_target(any_client, stream, prompt_tokens):
    result = any_client.say("dead-first", QUESTION, stream=stream, temperature=0, max_tokens=64)
    assert "Paris" in result.text
    assert (result.finish, result.model, result.headers["x-turnout-target"]) == ("stop", "smol", "smol/smol")
    assert result.usage.total_input == prompt_tokens
    assert result.usage.total_output > 0


def test_the_server_answers_in_messages_too(any_client, stream, prompt_tokens):
    result = any_client.say("messages/smol", QUESTION, stream=stream, temperature=0, max_tokens=64)
    assert "Paris" in result.text
    assert result.finish == "stop"
    assert result.usage.total_input == prompt_tokens
    assert result.usage.total_output > 0


def test_a_token_limit_is_reported_as_one(any_client, stream):
    result = any_client.say("smol/smol", "Tell me a long story.", stream=stream, temperature=0, max_tokens=4)
    assert (result.finish, result.usage.total_output) == ("length", 4)


def test_an_overflow_is_the_fault_of_the_request(any_client, stream):
    with pytest.raises(ClientError) as caught:
        any_client.say("smol/smol", "tide " * 3000, stream=stream)
    assert (caught.value.status, caught.value.category) == (400, "context_length_exceeded")


def test_a_real_tool_call_goes_round(any_client, stream):
    tool = Tool("tide", {"type": "object", "properties": {"port": {"enum": ["Brest"]}}, "required": ["port"]})
    demand = {
        "messages": {"tool_choice": {"type": "any"}},
        "gemini": {"toolConfig": {"functionCallingConfig": {"mode": "ANY"}}},
    }.get(any_client.protocol, {"tool_choice": "required"})
    chat = any_client.conversation("qwen3/qwen3", tools=[tool], extra=demand, temperature=0, max_tokens=64)
    hint = 'Repeat this exactly:\n<tool_call>\n{"name": "tide", "arguments": {"port": "Brest"}}\n</tool_call>'
    first = chat.say(hint, stream=stream)
    assert first.calls[0] == Call("tide", {"port": "Brest"})
    chat.extra, chat.max_tokens = {}, 4
    assert chat.answer_tools("low", stream=stream).usage.total_input > first.usage.total_input
