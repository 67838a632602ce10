"""Declaring options to Typer, singly and in groups."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

import typer


def option(help: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, show_default=False)


def argument(help: str, metavar: str) -> Any:
    return typer.Argument(help=help, metavar=metavar, show_default=False)


def expand_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Show Typer each dataclass parameter of a command as its fields, so that they are shared."""
    parameters = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        n: p.annotation for n, p in parameters.items() if dataclasses.is_dataclass(p.annotation)
    }
    flat = [p for n, p in parameters.items() if n not in groups]
    flat += [p for group in groups.values() for p in inspect.signature(group).parameters.values()]

    def call(**values: Any) -> Any:
        for name, group in groups.items():
            values[name] = group(**{f.name: values.pop(f.name) for f in dataclasses.fields(group)})
        return command(**values)

    call.__name__, call.__doc__ = command.__name__, command.__doc__
    call.__annotations__ = {p.name: p.annotation for p in flat}
    keywords = [p.replace(kind=p.KEYWORD_ONLY) for p in flat]
    call.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    return call
