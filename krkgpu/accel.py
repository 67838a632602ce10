"""Speeding up a script without changing it.

Run `python -m krkgpu.accel SCRIPT`, or `%load_ext krkgpu.accel` in a notebook.
"""

import sys
from typing import Any

from krkgpu.estimators.accel.patching import patch_sklearn, unpatch_sklearn
from krkgpu.estimators.accel.script import main


def load_ipython_extension(shell: Any) -> None:
    patch_sklearn()


def unload_ipython_extension(shell: Any) -> None:
    unpatch_sklearn()


if __name__ == "__main__":
    main(sys.argv[1:], launcher=__file__)
