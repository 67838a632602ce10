"""Speeding up a script without changing it.

Run `python -m krkgpu.accel SCRIPT`, or `%load_ext krkgpu.accel` in a notebook.
"""

from typing import Any

from krkgpu.accel.patching import patch_sklearn, unpatch_sklearn

__all__ = ["load_ipython_extension", "unload_ipython_extension"]


def load_ipython_extension(shell: Any) -> None:
    patch_sklearn()


def unload_ipython_extension(shell: Any) -> None:
    unpatch_sklearn()
