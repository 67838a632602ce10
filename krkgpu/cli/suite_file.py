"""A user's own suite: a TOML file whose keys are the options of `bench`."""

import re
import tomllib
from dataclasses import fields
from pathlib import Path
from typing import Any, get_type_hints

import msgspec

from krkgpu.cli.options import Columns, FileForm, Machine, Places, Search
from krkgpu.cli.parsing import parse_reading, workload_of
from krkgpu.harness.workloads import Workload
from krkgpu.support.errors import InputError, describe

_GROUPS: tuple[Any, ...] = (Places, Search, Columns, FileForm)
_KINDS = {name: kind for group in _GROUPS for name, kind in get_type_hints(group).items()}
_NAME = re.compile(r"\w[\w-]{0,59}")


def read_suite_file(path: Path, quick: bool) -> list[Workload]:
    """Keys above the first [[workload]] are for all. Files are found from the suite's folder."""
    try:
        shared = tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path} is not TOML in UTF-8 ({error})") from error
    tables = shared.pop("workload", None)
    if not (tables and isinstance(tables, list) and all(isinstance(t, dict) for t in tables)):
        raise InputError(
            f'{path} needs one [[workload]] or more, each with keys such as data = "a.csv"'
        )
    workloads: dict[str, Workload] = {}
    for number, table in enumerate(tables, 1):
        try:
            given = {"quick": quick} | _as_options(shared) | _as_options(table)
            workload = _workload(given, path.parent)
            if workloads.setdefault(workload.name.casefold(), workload) is not workload:
                raise InputError(f"another is called {workload.name}; give each a name of its own")
        except InputError as error:
            raise InputError(f"{path}, workload {number}: {describe(error)}") from error
    return list(workloads.values())


def _as_options(table: dict[str, Any]) -> dict[str, Any]:
    options = {}
    for key, value in table.items():
        name = key.lower().replace("-", "_")
        if name in ("no_refine", "no_header") and isinstance(value, bool):
            name, value = name.removeprefix("no_"), not value
        if name in ("backends", *(field.name for field in fields(Machine))):
            raise InputError(f"{key} is for the whole suite; give --{name} on the command line")
        if name not in (*_KINDS, "name"):
            raise InputError(
                f"there is no key {key!r}; the keys are name, data and the options of bench"
            )
        options[name] = _converted(key, value, _KINDS.get(name, str))
    return options


def _converted(key: str, value: Any, kind: Any) -> Any:
    """A number or a list may stand for the text that the command line would have."""
    items = value if isinstance(value, list) else [value]
    if isinstance(value, dict) and key.lower().replace("-", "_") == "class_weight":
        items = [f"{label}={weight}" for label, weight in value.items()]
    if kind == list[str] | None:
        return [str(item) for item in items]
    if kind in (str, str | None, Path | None) and not isinstance(value, dict):
        return ",".join(map(str, items))
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{key} cannot be {value!r:.60}: {error}") from error


def _workload(given: dict[str, Any], folder: Path) -> Workload:
    given |= {
        key: folder / Path(given[key]).expanduser() for key in ("data", "test") if key in given
    }
    places, search, columns, form = (
        group(**{f.name: given[f.name] for f in fields(group) if f.name in given})
        for group in _GROUPS
    )
    usual = re.sub(r"\W+", "-", places.data.stem).strip("-")[:60] if places.data else "krk"
    if not _NAME.fullmatch(name := given.get("name", usual)):
        raise InputError(f"the name {name!r} is that of a folder; use letters, digits, - and _")
    return workload_of(name, places, search, parse_reading(form, columns))
