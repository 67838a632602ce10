"""`python -m bench.api_reference` writes docs/api.md from the docstrings."""

import inspect
from pathlib import Path
from typing import Any

import krkgpu

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
_OPENING = """# API reference

This page lists every public name of `krkgpu`. [The Python API](python.md) explains them with
examples. `python -m bench.api_reference` makes this page from the docstrings, so edit those.
"""


def call_of(name: str, value: Any) -> str:
    """Return a call with its defaults, or nothing where the arguments are scikit-learn's."""
    if inspect.isclass(value):
        init = vars(value).get("__init__")
        if init is None or hasattr(init, "__signature__"):
            return ""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(value).parameters.values()
    ]
    return f"`krkgpu.{name}{inspect.Signature(parameters)}`\n\n"


def page() -> str:
    sections = [_OPENING]
    for name in krkgpu.__all__:
        if callable(value := getattr(krkgpu, name)):
            sections.append(f"## `{name}`\n\n{call_of(name, value)}{inspect.getdoc(value)}\n")
    return "\n".join(sections)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
