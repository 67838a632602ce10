"""The options that several commands share, as Typer takes them. Nothing heavy is imported."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from krkgpu.benchmarking.settings import Execution, Settings
from krkgpu.support.options import Option, options_of
from krkgpu.tables.options import FileForm, ReadOptions

Given = dict[str, Any]  # The options that the user has typed, by the names of their fields.


def option(help: str, *names: str, metavar: str | None = None) -> Any:
    """Return Typer's description of an option. The help text states any default itself."""
    return typer.Option(*names, help=help, metavar=metavar, show_default=False)


def argument(help: str, metavar: str) -> Any:
    return typer.Argument(help=help, metavar=metavar, show_default=False)


def _annotation(declared: Option) -> Any:
    """Return what tells Typer of an option. Its value is None unless the user gives one."""
    described = option(declared.help, declared.flag, metavar=declared.metavar)
    return Annotated[declared.typed | None, described]


def expand_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Let a command take groups of options, such as `Search` below, so that commands share them.

    Typer reads the options from a function's signature. The function returned has a parameter for
    each option of each group, and gathers those that are given before it calls the command.
    """
    groups: dict[str, dict[str, Option]] = {}
    parameters = []
    for name, parameter in inspect.signature(command).parameters.items():
        kind, *declaring = get_args(parameter.annotation) or [None]
        if kind == Given:
            groups[name] = {key: each for cls in declaring for key, each in options_of(cls).items()}
        else:
            parameters.append(parameter.replace(kind=parameter.KEYWORD_ONLY))
    for options in groups.values():
        parameters += [
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=_annotation(declared)
            )
            for name, declared in options.items()
        ]

    def call(**values: Any) -> Any:
        for group, options in groups.items():
            typed = {name: values.pop(name) for name in options}
            values[group] = {name: value for name, value in typed.items() if value is not None}
        return command(**values)

    call.__name__ = command.__name__
    call.__doc__ = command.__doc__
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return call


@dataclass(frozen=True)
class OtherRows:
    """Where rows come from, beside the file DATA."""

    test: Annotated[Path, Option("Test on this file, and train on all of DATA.", "FILE")]
    board: Annotated[int, Option("Play the endgame on N x N squares: 4, 6, ... 16.", "N")]


@dataclass(frozen=True)
class Output:
    """Where the results go, and how much is printed."""

    out: Annotated[
        Path | None, Option("Where to write. Default: a new folder under results/.", "DIR")
    ] = None
    force: Annotated[bool, Option("Replace the results in --out.")] = False
    resume: Annotated[bool, Option("Do only what is left of the run in --out.")] = False
    details: Annotated[bool, Option("Print every table, not the short form.")] = False


@dataclass(frozen=True)
class Shorthands:
    """Shorter ways to give some of the settings."""

    quick: Annotated[bool, Option("Short for --train-size 1000 --no-refine.")]
    seed: Annotated[int, Option("The seed of the split. Default: 0.", "N")]
    train_size: Annotated[
        str,
        Option(
            "Rows that train, a fraction, or all. Default: 80% for `run FILE`; else 5000, or "
            "80% of fewer.",
            "N",
        ),
    ]
    c: Annotated[float, Option("Try this C alone, with --gamma.", "X", flag="--C")]


# The groups. Each names the dataclasses that declare its options.
Source = Annotated[Given, OtherRows]
Writing = Annotated[Given, Output]
Search = Annotated[Given, Shorthands, Settings]
Machine = Annotated[Given, Execution]
Reading = Annotated[Given, ReadOptions]
Form = Annotated[Given, FileForm]

Data = Annotated[Path | None, argument("A data file. Default: the KRK table.", "DATA")]
Board = Annotated[int | None, option(options_of(OtherRows)["board"].help, metavar="N")]
Device = Annotated[int, option(options_of(Execution)["device"].help, metavar="N")]
Backends = Annotated[
    str | None, option("In this order. Default: all usable ones, fastest first.", metavar="A,B")
]
