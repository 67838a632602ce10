"""Everything that a program may rely on, as lines of text: python -m tests.surface RESULTS.json"""

import inspect
import json
import sys
from pathlib import Path

import typer.main

import krkgpu
from krkgpu.cli.commands import app


def arguments(name, function):
    for place, p in enumerate(inspect.signature(function).parameters.values()):
        where = "keyword" if p.kind is p.KEYWORD_ONLY else f"at {place}"
        default = "" if p.default is p.empty else f" = {p.default!r}"
        yield f"{name}({p.name}) {where}{default}"


def python_names():
    for name in krkgpu.__all__:
        value = getattr(krkgpu, name)
        yield name
        if inspect.isclass(value) and issubclass(value, Exception):
            yield f"{name} is a {value.__mro__[1].__name__}"
        elif callable(value):
            yield from arguments(name, value)
        for method in ("fit", "predict", "decision_function", "score"):
            if name == "SVCSearchCV":
                yield from arguments(f"{name}.{method}", getattr(value, method))


def commands():
    for name, command in typer.main.get_command(app).commands.items():
        for p in command.params:
            spellings = [*p.opts, *p.secondary_opts] if p.opts[0][0] == "-" else [p.metavar]
            yield from (f"krkgpu {name} {spelling}" for spelling in spellings)


def fields(value, path="results"):
    if isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from fields(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from fields(item, path)


def surface(results):
    return {*python_names(), *commands(), *fields(results)}


if __name__ == "__main__":
    print(*sorted(surface(json.loads(Path(sys.argv[1]).read_bytes()))), sep="\n")
