"""Run by hatchling when it builds the package, and not a part of it."""

import runpy
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

STAMP = "evidence/COMMIT"


class CommitStamp(BuildHookInterface):  # type: ignore[type-arg]
    """Records the commit in the package, for probe evidence. An installed copy has no repository to ask."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._folder = tempfile.TemporaryDirectory()
        root = Path(self.root)
        commit = runpy.run_path(str(root / "evidence/probes/commit.py"))["commit_of"](root)
        if commit and version != "editable" and not (root / STAMP).exists():  # a source archive has it already
            stamp = Path(self._folder.name, "COMMIT")
            stamp.write_text(f"{commit}\n")
            build_data["force_include"][str(stamp)] = STAMP

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._folder.cleanup()
