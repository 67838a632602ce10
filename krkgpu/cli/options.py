"""The options that `run` and `bench` share, as typed."""

import dataclasses
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer


def option(help: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, show_default=False)


def argument(help: str, metavar: str) -> Any:
    return typer.Argument(help=help, metavar=metavar, show_default=False)


_AXIS = "BEGIN,END,STEP"


@dataclass(frozen=True)
class Options:
    data: Annotated[Path | None, argument("A data file. Default: the KRK table.", "[DATA]")] = None
    out: Annotated[
        Path | None, option("Where to write. Default: a new folder under results/.", metavar="DIR")
    ] = None
    force: Annotated[bool, option("Replace the results in --out.", "--force")] = False
    quick: Annotated[bool, option("Short for --train-size 1000 --no-refine.", "--quick")] = False
    test: Annotated[
        Path | None, option("Test on this file, and train on all of DATA.", metavar="FILE")
    ] = None
    seed: Annotated[int | None, option("The seed of the split. Default: 0.", metavar="N")] = None
    train_size: Annotated[
        int | None, option("Rows that train. Default: 5000, or 80% of a smaller file.", metavar="N")
    ] = None
    folds: Annotated[int, option("Cross-validation folds. Default: 5.", metavar="N")] = 5
    scale: Annotated[str, option("zscore (default), minmax or none.", metavar="NAME")] = "zscore"
    log2c: Annotated[str | None, option("Exponents of C. Default: -5,15,2.", metavar=_AXIS)] = None
    log2g: Annotated[str | None, option("Exponents of gamma. Default: -15,3,2.", metavar=_AXIS)] = (
        None
    )
    c: Annotated[float | None, option("Try this C alone, with --gamma.", "--C", metavar="X")] = None
    gamma: Annotated[float | None, option("Try this gamma alone, with --C.", metavar="X")] = None
    refine: Annotated[
        bool | None,
        option("Search a fine grid around the winner (default).", "--refine/--no-refine"),
    ] = None
    tol: Annotated[float, option("The stopping tolerance. Default: 0.001.", metavar="X")] = 1e-3
    jobs: Annotated[int | None, option("Threads. Default: all usable cores.", metavar="N")] = None


def expand_options(command: Callable[..., int]) -> Callable[..., int]:
    """Show Typer each dataclass parameter of a command as its fields, so that they are shared."""
    parameters = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        n: p.annotation for n, p in parameters.items() if dataclasses.is_dataclass(p.annotation)
    }
    flat = [p for n, p in parameters.items() if n not in groups]
    flat += [p for group in groups.values() for p in inspect.signature(group).parameters.values()]

    def call(**values: Any) -> int:
        for name, group in groups.items():
            values[name] = group(**{f.name: values.pop(f.name) for f in dataclasses.fields(group)})
        return command(**values)

    call.__name__, call.__doc__ = command.__name__, command.__doc__
    call.__annotations__ = {p.name: p.annotation for p in flat}
    keywords = [p.replace(kind=p.KEYWORD_ONLY) for p in flat]
    call.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    return call
