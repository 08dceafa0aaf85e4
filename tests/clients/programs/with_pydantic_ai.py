import sys

from pydantic_ai import Agent


def tide(port: str) -> str:
    """The tide at a port."""
    return f"ebbing-at-{port}"


mode, *questions = sys.argv[1:]
settings = {"openai_previous_response_id": "auto"} if mode == "by-id" else None
agent, history = Agent("openai:smart", tools=[tide], model_settings=settings), []
for question in questions:
    result = agent.run_sync(question, message_history=history)
    history = result.all_messages()
    print(result.output)
