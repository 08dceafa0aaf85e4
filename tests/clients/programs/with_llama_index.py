import asyncio
import os
import sys

from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.memory import Memory
from llama_index.llms.openai_like import OpenAILike


def tide(port: str) -> str:
    """The tide at a port."""
    return f"ebbing-at-{port}"


async def main(mode, *questions):
    # Without these two flags LlamaIndex itself refuses tools.
    model = OpenAILike(
        model="smart", api_base=os.environ["OPENAI_BASE_URL"], is_chat_model=True, is_function_calling_model=True
    )
    agent = FunctionAgent(tools=[tide], llm=model)
    memory = Memory.from_defaults()
    for question in questions:
        print(await agent.run(question, memory=memory))


asyncio.run(main(*sys.argv[1:]))
