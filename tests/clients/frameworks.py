"""How to run the programs in `programs/`. Each takes a mode and then questions, and prints the answers."""

from dataclasses import dataclass
from pathlib import Path

from tests.clients.agents import NPM_PREFIX

PROGRAMS = Path(__file__).with_name("programs")
VENV = NPM_PREFIX / "python"
NPM_PACKAGES = ["ai", "@ai-sdk/openai", "zod"]
PYTHON_PACKAGES = [
    *("openai-agents", "langchain", "langchain-openai", "pydantic-ai-slim[openai]"),
    *("llama-index-core", "llama-index-llms-openai-like"),
]


@dataclass(frozen=True)
class Framework:
    program: str
    modes: tuple = ("default",)  # `stream` streams, and `by-id` goes on by `previous_response_id`

    def command(self, mode):
        path = PROGRAMS / self.program
        if path.suffix == ".py":
            return [VENV / "bin" / "python", path, mode]
        # Node finds packages from the program's own folder, or for source given like this, from the working one.
        return ["node", "--input-type=module", "--eval", path.read_text(), "--", path, mode]


FRAMEWORKS = {
    "vercel-ai": Framework("vercel.mjs", ("default", "stream")),
    "openai-agents": Framework("with_openai_agents.py", ("default", "stream", "by-id")),
    "langchain": Framework("with_langchain.py", ("default", "stream", "by-id")),
    "pydantic-ai": Framework("with_pydantic_ai.py", ("default", "by-id")),
    "llama-index": Framework("with_llama_index.py"),
}
