"""A saved model in forms that need no krkgpu: scikit-learn's stock classes, and ONNX.

`files.py` makes each file and checks it. Nothing of that is imported here, since skl2onnx is
optional.
"""

import importlib
from functools import cache
from typing import Any

from wrapt import register_post_import_hook

from krkgpu.support.errors import describe, log


@cache
def make_known_to_skl2onnx() -> None:
    """Register our classes with skl2onnx now, if it has been imported, or else when it is."""
    register_post_import_hook(_register, "skl2onnx")


def _register(skl2onnx: Any) -> None:
    try:
        importlib.import_module(f"{__name__}.converters").register()
    except (ImportError, AttributeError) as error:  # That must not break a program's own import.
        log.warning(f"this skl2onnx cannot convert krkgpu's classes ({describe(error)})")
