import re
import subprocess
import zipfile
from importlib.metadata import distributions

from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement

from evidence.probes.commit import commit_of
from gateway import __version__
from tests.support.process import ROOT, manage
from tests.support.services import require_program, unavailable


def test_the_wheel_holds_every_file_its_commit_and_ranges_that_admit_the_pinned_requirements(tmp_path):
    git = require_program("git")
    if not (ROOT / ".git").exists():
        unavailable("this is not a git checkout")
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
        packed = set(archive.namelist())

    tracked = subprocess.check_output([git, "ls-files", "gateway", "combos", "evidence", "providers"], cwd=ROOT)
    assert set(tracked.decode().splitlines()) - packed == {"gateway/build_hooks.py"}
    assert commit_of(tmp_path / "site") == commit_of(ROOT) is not None
    [installed] = distributions(path=[str(tmp_path / "site")])
    pins = dict(re.findall(r"^(\S+)==([^;\s]+)", (ROOT / "requirements.txt").read_text(), re.MULTILINE))
    required = {each.name: each.specifier for each in map(Requirement, installed.requires)}
    assert {"django", "djangorestframework", "celery", "redis", "httpx"} <= required.keys() < pins.keys()
    assert all(pins[name] in allowed and "==" not in str(allowed) for name, allowed in required.items())
    assert installed.version == __version__
    assert installed.entry_points["turnout"].value == "gateway.cli:main"


def test_the_version_is_turnouts(tmp_path):
    assert manage(tmp_path, "--version").stdout == f"Turnout {__version__}\n"


def test_the_help_leads_with_turnouts_own_commands(tmp_path):
    listed = re.findall(r"^  (\w+)", manage(tmp_path, "--help").stdout, re.MULTILINE)
    assert listed[0] == "serve"
    assert {"apply", "export", "probe", "probe_merge", "rotate_secret_key"} <= set(listed)
    assert "runserver" not in listed


def test_optional_libraries_are_not_loaded_at_start_and_stay_importable(tmp_path):
    script = "import sys; print('requests' in sys.modules); import google.auth.transport.requests"
    result = manage(tmp_path, "shell", "-v0", "-c", script)
    assert (result.stdout, result.returncode) == ("False\n", 0)
