import asyncio
import sys

from agents import Agent, Runner, function_tool


@function_tool
def tide(port: str) -> str:
    """The tide at a port."""
    return f"ebbing-at-{port}"


async def main(mode, *questions):
    agent, history, previous = Agent(name="Tides", model="smart", tools=[tide]), [], None
    for question in questions:
        if mode == "by-id":
            result = await Runner.run(agent, question, previous_response_id=previous)
        elif mode == "stream":
            result = Runner.run_streamed(agent, [*history, {"role": "user", "content": question}])
            async for _ in result.stream_events():
                pass
        else:
            result = await Runner.run(agent, [*history, {"role": "user", "content": question}])
        history, previous = result.to_input_list(), result.last_response_id
        print(result.final_output)


asyncio.run(main(*sys.argv[1:]))
