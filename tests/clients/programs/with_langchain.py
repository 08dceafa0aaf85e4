import sys

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI


def tide(port: str) -> str:
    """The tide at a port."""
    return f"ebbing-at-{port}"


mode, *questions = sys.argv[1:]
options = {"by-id": {"use_previous_response_id": True}, "stream": {"use_responses_api": True, "streaming": True}}
agent, messages = create_agent(ChatOpenAI(model="smart", **options.get(mode, {})), [tide]), []
for question in questions:
    messages = agent.invoke({"messages": [*messages, {"role": "user", "content": question}]})["messages"]
    print(messages[-1].text)
