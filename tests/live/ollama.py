"""A real Ollama on loopback, serving the small model as `smol` with a window of WINDOW tokens.

with OllamaServer(tmp_path) as ollama:
    connection = {"name": "ollama", "provider": "ollama", "base_url": f"{ollama.url}/v1"}
"""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.live.assets import CACHE, model_file
from tests.support.process import Server, answers_ok

WINDOW = 2048
_MODELFILE = '''FROM {file}
TEMPLATE """{{{{ range .Messages }}}}<|im_start|>{{{{ .Role }}}}
{{{{ .Content }}}}<|im_end|>
{{{{ end }}}}<|im_start|>assistant
"""
PARAMETER stop "<|im_end|>"
PARAMETER num_ctx {window}
PARAMETER num_thread 1
'''


def ollama():
    program = Path(shutil.which("ollama") or CACHE / "ollama" / "bin" / "ollama")
    if not program.exists():
        if not shutil.which("micromamba"):
            pytest.exit("Put ollama on PATH, or micromamba to install it with.", returncode=1)
        install = ["micromamba", "create", "-y", "-p", CACHE / "ollama", "-c", "conda-forge", "ollama=*=cpu*"]
        subprocess.run(install, check=True)
    return program


class OllamaServer(Server):
    def __init__(self, folder):
        super().__init__(folder)
        self.url = f"http://127.0.0.1:{self.port}"
        self.env |= {"OLLAMA_HOST": self.url, "OLLAMA_NO_CLOUD": "1", "OLLAMA_NUM_PARALLEL": "1"}

    def command(self):
        return [ollama(), "serve"]

    def is_ready(self):
        return answers_ok(f"{self.url}/api/version")

    def __enter__(self):
        modelfile = self.folder / "Modelfile"
        modelfile.write_text(_MODELFILE.format(file=model_file().resolve(), window=WINDOW))
        self.start()
        created = subprocess.run([ollama(), "create", "smol", "-f", modelfile], env=self.env, capture_output=True)
        if created.returncode:
            self.close()
            raise RuntimeError(f"Ollama did not create the model:\n{created.stderr.decode()}")
        return self
