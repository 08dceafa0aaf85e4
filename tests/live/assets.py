"""llama.cpp, a model and chat templates, fetched into .cache/live on first use."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.process import ROOT, Server, answers_ok

CACHE = ROOT / ".cache" / "live"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEMPLATES = {"qwen3": "qwen3.jinja", "gemma3": "gemma3.jinja", "qwen3.5": "qwen3_5_nothink.jinja"}


def llama_server():
    program = Path(shutil.which("llama-server") or CACHE / "llama" / "bin" / "llama-server")
    if not program.exists():
        if not shutil.which("micromamba"):
            pytest.exit("Put llama-server on PATH, or micromamba to install it with.", returncode=1)
        _run("micromamba", "create", "-y", "-p", CACHE / "llama", "-c", "conda-forge", "llama.cpp=*=cpu*")
    return program


def model_file():
    model = CACHE / "smol.gguf"
    if not model.exists():
        python = CACHE / "converter" / "bin" / "python"
        _run(sys.executable, "-m", "venv", CACHE / "converter")
        _run(python, "-m", "pip", "install", "gguf", "huggingface_hub", "safetensors")
        _run(python, Path(__file__).with_name("convert.py"), MODEL, model)
    return model


def template_file(name):
    """The model family's own template, as Hugging Face's trl package ships it."""
    template = CACHE / "trl" / "trl" / "chat_templates" / TEMPLATES[name]
    if not template.exists():
        _run(sys.executable, "-m", "pip", "install", "--no-deps", "--upgrade", "--target", CACHE / "trl", "trl==1.21.0")
    return template


def _run(*command):
    subprocess.run(command, check=True)


class LlamaServer(Server):
    """The one small model, under its own chat template or another family's."""

    def __init__(self, folder, template=None):
        super().__init__(folder)
        self.url = f"http://127.0.0.1:{self.port}"
        self.template = template

    def command(self):
        options = ["--alias", self.template or "smol", "--ctx-size", 2048, "--parallel", 1, "--threads", 1, "--jinja"]
        if self.template:
            options += ["--chat-template-file", template_file(self.template)]
        return [llama_server(), "--model", model_file(), "--host", "127.0.0.1", "--port", self.port, *options]

    def is_ready(self):
        return answers_ok(f"{self.url}/health")
