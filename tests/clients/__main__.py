"""Install the clients from npm and PyPI, then run them in a network namespace that has only loopback."""

import argparse
import shutil
import subprocess
import sys
import tempfile

from tests.clients.agents import AGENTS, NPM_PREFIX
from tests.clients.frameworks import NPM_PACKAGES, PYTHON_PACKAGES, VENV
from tests.support.process import ROOT, clean_env

ISOLATE = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def main():
    parser = argparse.ArgumentParser(
        prog="python -m tests.clients", description=__doc__, epilog="Other arguments go to pytest, such as -k codex."
    )
    parser.add_argument("--no-install", action="store_true", help="use the clients as last installed")
    options, pytest_args = parser.parse_known_args()
    if missing := [name for name in ("npm", "unshare", "ip") if not shutil.which(name)]:
        sys.exit(f"This needs Linux with npm, unshare and ip. Not on PATH: {', '.join(missing)}")
    if not options.no_install:
        install()
    subprocess.run(["npm", "list", "--prefix", NPM_PREFIX], check=True)
    pytest = [sys.executable, "-m", "pytest", "-v", "--tb=short", "tests/clients", *pytest_args]
    with tempfile.TemporaryDirectory() as home:
        return subprocess.run([*ISOLATE, *pytest], cwd=ROOT, env=clean_env(home), check=False).returncode


def install():
    shutil.rmtree(NPM_PREFIX.resolve(), ignore_errors=True)
    NPM_PREFIX.resolve().mkdir(parents=True)
    packages = sorted({agent.package for agent in AGENTS.values()}) + NPM_PACKAGES
    subprocess.run(["npm", "install", "--prefix", NPM_PREFIX, "--no-audit", "--no-fund", *packages], check=True)
    subprocess.run([sys.executable, "-m", "venv", VENV], check=True)
    subprocess.run([VENV / "bin" / "python", "-m", "pip", "install", "--quiet", *PYTHON_PACKAGES], check=True)


if __name__ == "__main__":
    sys.exit(main())
