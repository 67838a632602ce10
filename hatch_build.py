"""The step of the build that compiles the C++ core. Hatchling finds this file by its name."""

import runpy
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_BUILD = Path(__file__).parent / "krkgpu" / "solver" / "cpu" / "build.py"
core = SimpleNamespace(**runpy.run_path(str(_BUILD)))


class CoreHook(BuildHookInterface):
    def dependencies(self) -> list[str]:
        """Ask for a compiler only on a machine that has none."""
        return [] if core.installed_compiler() else ["ziglang>=0.14"]

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._folder = tempfile.TemporaryDirectory()
        if version == "editable":
            core.update_all()
            return
        target = core.Target.here()
        for library in core.build_all(Path(self._folder.name), core.find_compiler(), target):
            build_data["force_include"][str(library)] = f"krkgpu/solver/cpu/lib/{library.name}"
        # The libraries are plain C, so one wheel serves every Python.
        build_data["tag"] = f"py3-none-{target.wheel_platform}"
        build_data["pure_python"] = False

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._folder.cleanup()
