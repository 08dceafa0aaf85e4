"""Which code produced a piece of evidence."""

import os
import re
import subprocess
from functools import cache
from pathlib import Path

_ROOT = Path(__file__).resolve().parents[2]
_COMMIT = re.compile(r"[0-9a-f]{7,64}(-dirty)?")


@cache
def running_commit() -> str | None:
    """The commit that this process started with. It is cached, since the checkout can move on."""
    return commit_of(_ROOT)


def commit_of(root: Path) -> str | None:
    """The commit of the code in `root`, which is a checkout or the folder where a wheel was installed."""
    stamp = root / "evidence" / "COMMIT"
    commit = _from_git(root) or (stamp.read_text().strip() if stamp.is_file() else "")
    return commit if _COMMIT.fullmatch(commit) else None


def _from_git(root: Path) -> str | None:
    # An installed copy may lie inside somebody else's repository, whose commit says nothing of this code.
    if not (root / ".git").exists():
        return None
    try:
        _git(root, "ls-files", "--error-unmatch", "evidence/__init__.py")
        changes = _git(root, "status", "--porcelain", "--untracked-files=no")
        return _git(root, "rev-parse", "HEAD") + ("-dirty" if changes else "")
    except (OSError, subprocess.SubprocessError):
        return None


def _git(root: Path, *arguments: str) -> str:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    command = ["git", "--no-optional-locks", "-C", str(root), *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True, timeout=10)
    return done.stdout.strip()
