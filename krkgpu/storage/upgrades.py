"""The steps from each stored format to the next.

A step changes decoded JSON in place. It spells out every name and value itself, and so stays right
however today's dataclasses change. A field that a later format only added needs no step, since it
takes its default. docs/formats.md lists the formats, and tests/stored/ has samples of each.
"""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from krkgpu.support.errors import InputError

Fields = dict[str, Any]

FORMAT = 4  # Of results, journals and models.


class Upgrades(NamedTuple):
    """How one kind of record is brought up to date."""

    newest: int
    steps: dict[int, Callable[[Fields], None]]  # By the format that each one leaves.

    def apply(self, fields: Fields, path: Path) -> Fields:
        found = fields["format"]
        if found > self.newest:
            raise InputError(
                f"{path} has format {found}, and this krkgpu reads up to {self.newest}; upgrade "
                "krkgpu"
            )
        for number, step in sorted(self.steps.items()):
            if number >= found:
                step(fields)
        return fields | {"format": self.newest}


# The rules of reading, which formats 1 to 3 named by a number. Before 3 that was always 1.

_RULES_BY_NUMBER: dict[int, Fields] = {
    1: {
        "dates_and_units": False,
        "column_types": False,
        "gap_words": ["", "?", "na", "n/a", "#n/a", "nan", "null"],
        "names_differ_by_case": False,
        "booleans_in_any_case": False,
        "checks_workbooks": False,
        "prepares_columns": False,
    },
    2: {
        "dates_and_units": True,
        "column_types": True,
        "gap_words": None,
        "names_differ_by_case": True,
        "booleans_in_any_case": True,
        "checks_workbooks": True,
        "prepares_columns": False,
    },
}


def _name_the_rules(owner: Fields | None) -> None:
    if owner:
        owner["rules"] = _RULES_BY_NUMBER[owner.get("rules", 1)]


def _experiment_from_3(experiment: Fields) -> None:
    _name_the_rules(experiment["data"])
    _name_the_rules(experiment["test_data"])
    experiment["settings"].pop("regression", None)


# results.json. That of a survey without results has no runs.


def _comparisons(results: Fields) -> list[Fields]:
    return results["parity"]["comparisons"] if results.get("parity") else []


def _stages(results: Fields) -> Iterator[Fields]:
    return (stage for run in results.get("runs", []) for stage in run.get("stages", []))


def _results_from_1(results: Fields) -> None:
    for stage in _stages(results):
        stage.setdefault("must_converge", False)
    for comparison in _comparisons(results):  # The baseline counted as right.
        if not all(check["passed"] for check in comparison["checks"]):
            comparison["faults"] = [{"backend": comparison["backend"], "example": ""}]


def _results_from_2(results: Fields) -> None:
    data = results["data"]
    label = f"{len(data['classes'])} classes"
    if data["positives"] is not None:
        label = f"{data['positives']:,} of class {data['classes'][1]}"
    shape = f"{data['rows']:,} rows, {data['features']:,} features"
    results["description"] = [f"{data['name']}: {shape}, {label}."]


def _results_from_3(results: Fields) -> None:
    if "runs" not in results:
        return
    _experiment_from_3(results)
    for run in results["runs"]:
        for figures in filter(None, (run.get("test"), run.get("cross_validated"))):
            figures["kind"] = "regression" if "rmse" in figures else "classification"
            if figures.get("tp") is not None:
                tn, fp, fn, tp = (figures.pop(name) for name in ("tn", "fp", "fn", "tp"))
                figures["confusion"] = [[tn, fp], [fn, tp]]
        for stage in run.get("stages", []):
            stage["scored_rows"] = run["train_size"]
        curve = run.pop("roc", None)
        run["class_rocs"] = [None, curve] if curve else run.get("class_rocs") or []
        environment = run.get("environment", {})
        if "cards used" in environment:
            environment["GPUs used"] = environment.pop("cards used")


RESULTS = Upgrades(FORMAT, {1: _results_from_1, 2: _results_from_2, 3: _results_from_3})
SUITE = Upgrades(1, {})


# A journal, as the fields of its first line, with the other lines under "entries".


def _journal_from_3(journal: Fields) -> None:
    journal["experiment"] = journal.pop("question")
    _experiment_from_3(journal["experiment"])
    for entry in journal["entries"]:
        entry["key"] = entry.pop("place")


JOURNAL = Upgrades(FORMAT, {3: _journal_from_3})


# A model, as the fields of its array "about", with the other arrays under "arrays".


def _model_from_1(model: Fields) -> None:
    arrays = model["arrays"]
    arrays["codes"] = (arrays["coefficients"] > 0).astype(np.int64)
    arrays["coefficients"] = arrays["coefficients"][None]
    model["offset"] = [model["offset"]]


def _model_from_3(model: Fields) -> None:
    _name_the_rules(model["schema"])


MODEL = Upgrades(FORMAT, {1: _model_from_1, 3: _model_from_3})


def files_of_an_unlisted_folder(folder: Path) -> list[str]:
    """Return the files that a run wrote before folders listed their own, as its records show."""

    def record(name: str) -> Fields:
        path = folder / name
        text = path.read_bytes() if path.is_file() else b""
        if not re.match(rb'\s*\{\s*"format"', text):
            return {}
        return dict(json.loads(text.partition(b"\n")[0] if name.endswith(".jsonl") else text))

    names = ["journal.jsonl"] if record("journal.jsonl") else []
    if "workloads" in record("suite.json"):
        return [*names, "suite.json", "report.md", "report.html", "times.png"]
    results = record("results.json")
    if "runs" not in results:
        return names
    names += ["results.json", "report.md", "report.html"]
    if results["model_backend"]:
        names += ["model.npz", "test_rows.npz"]
    classes = len(results["data"]["classes"])
    if classes == 0:
        names += ["predictions.png", "residuals.png"]
    else:
        names += ["roc.png", "roc.csv"]
        names += ["roc-exact.csv", "calibration.png"] if classes == 2 else ["confusion.png"]
    names += [f"heatmap-{stage['name']}.png" for stage in _stages(results)]
    if len({run["backend"] for run in results["runs"] if run["status"] != "skipped"}) > 1:
        names += ["times.png", "differences.png"]
    if len(results["settings"]["train_sizes"]) > 1:
        names.append("growth.png")
    if results["execution"]["certify"]:
        names.append("violations.png")
    return names
