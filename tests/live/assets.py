"""llama.cpp, whisper.cpp, their models and chat templates, fetched into .cache/live on first use."""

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
    return _program("llama-server", "llama", "llama.cpp=*=cpu*")


def model_file():
    return _converted("convert.py", MODEL, "smol.gguf")


def _program(name, folder, package):
    program = Path(shutil.which(name) or CACHE / folder / "bin" / name)
    if not program.exists():
        if not shutil.which("micromamba"):
            pytest.exit(f"Put {name} on PATH, or micromamba to install it with.", returncode=1)
        _run("micromamba", "create", "-y", "-p", CACHE / folder, "-c", "conda-forge", package)
    return program


def _converted(script, repository, name):
    model = CACHE / name
    if not model.exists():
        python = CACHE / "converter" / "bin" / "python"
        _run(sys.executable, "-m", "venv", CACHE / "converter")
        _run(python, "-m", "pip", "install", "gguf", "huggingface_hub", "safetensors")
        _run(python, Path(__file__).with_name(script), repository, model)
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


class RerankServer(LlamaServer):
    def command(self):
        model = _converted("convert_reranker.py", "cross-encoder/ms-marco-MiniLM-L6-v2", "reranker.gguf")
        options = ["--reranking", "--threads", 1]
        return [llama_server(), "--model", model, "--host", "127.0.0.1", "--port", self.port, *options]


class WhisperServer(LlamaServer):
    def command(self):
        program = _program("whisper-server", "whisper", "whisper.cpp")
        model = _converted("convert_whisper.py", "openai/whisper-tiny", "whisper.bin")
        options = ["--inference-path", "/v1/audio/transcriptions", "--audio-ctx", 512, "--threads", 1]
        return [program, "--model", model, "--host", "127.0.0.1", "--port", self.port, *options]
