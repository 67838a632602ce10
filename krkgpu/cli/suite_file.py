"""A user's own suite: a TOML file whose keys are the options of `bench`."""

import re
import tomllib
from pathlib import Path
from typing import Any

from krkgpu.benchmarking.settings import Execution, Settings
from krkgpu.benchmarking.suites.workloads import Workload
from krkgpu.cli.options import Given, OtherRows, Shorthands
from krkgpu.cli.parsing import parse_reading, workload_of
from krkgpu.support.errors import InputError, describe
from krkgpu.support.options import converted, options_of
from krkgpu.tables.options import ReadOptions

# Each key of the file, with the field that it gives and the type in which that is typed.
_KEYS: dict[str, tuple[str, Any]] = {"name": ("name", str), "data": ("data", str)}
for _group in (OtherRows, Shorthands, Settings, ReadOptions):
    for _field, _option in options_of(_group).items():
        _key = _option.flag.partition("/")[0].removeprefix("--").lower().replace("-", "_")
        _KEYS[_key] = _field, str if _option.typed is Path else _option.typed
_NAME = re.compile(r"\w[\w-]{0,59}")


def read_suite_file(path: Path, quick: bool) -> list[Workload]:
    """Return the workloads of a file.

    The keys above the first [[workload]] apply to all. Paths start from the file's own folder.
    """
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
            if workload.name.casefold() in workloads:  # Some file systems ignore the case.
                raise InputError(f"another is called {workload.name}; give each a name of its own")
            workloads[workload.name.casefold()] = workload
        except InputError as error:
            raise InputError(f"{path}, workload {number}: {describe(error)}") from error
    return list(workloads.values())


def _as_options(table: dict[str, Any]) -> dict[str, Any]:
    """Return the keys of a TOML table as the fields of the groups of options."""
    options = {}
    for key, value in table.items():
        name = key.lower().replace("-", "_")
        if name in ("no_refine", "no_header") and isinstance(value, bool):
            name = name.removeprefix("no_")
            value = not value
        if name in ("backends", *options_of(Execution)):
            raise InputError(f"{key} is for the whole suite; give --{name} on the command line")
        if name not in _KEYS:
            raise InputError(
                f"there is no key {key!r}; the keys are name, data and the options of bench"
            )
        if name == "class_weight" and isinstance(value, dict):
            value = [f"{label}={weight}" for label, weight in value.items()]
        field, kind = _KEYS[name]
        options[field] = converted(key, value, kind)
    return options


def _workload(given: Given, folder: Path) -> Workload:
    for key in ("data", "test"):
        if key in given:
            given[key] = folder / Path(given[key]).expanduser()
    data = given.get("data")
    default_name = re.sub(r"\W+", "-", data.stem).strip("-")[:60] if data else "krk"
    name = given.get("name", default_name)
    if not _NAME.fullmatch(name):
        raise InputError(f"the name {name!r} is that of a folder; use letters, digits, - and _")
    reading = parse_reading({key: given[key] for key in options_of(ReadOptions) if key in given})
    return workload_of(name, data, source=given, search=given, reading=reading)
