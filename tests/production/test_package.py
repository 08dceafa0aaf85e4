import subprocess
import zipfile
from importlib.metadata import distributions, version

from hatchling.builders.wheel import WheelBuilder

from evidence.probes.commit import commit_of
from tests.support.process import ROOT
from tests.support.services import require_program, unavailable


def test_the_wheel_holds_every_file_its_commit_and_the_pinned_requirements(tmp_path):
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
    assert f"django=={version('django')}" in installed.requires
    assert installed.entry_points["turnout"].value == "gateway.cli:main"
