"""The one file that a survey of a host leaves, and reading and writing it.

The file is the benchmark's results.json with one more field, "survey". Where the benchmark gave no
results, it has only that field and the format.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from krkgpu.benchmarking.results import OK, SKIPPED, Results, load_results
from krkgpu.storage import upgrades
from krkgpu.storage.records import load_json, save_json, to_json


@dataclass(frozen=True)
class Step:
    """One program that the survey ran."""

    name: str
    status: str  # One of the statuses of a run.
    reason: str | None = None  # Why the status is not ok.
    output: str = ""  # What it printed, on either stream.

    @property
    def failed(self) -> bool:
        return self.status not in (OK, SKIPPED)


@dataclass(frozen=True)
class Survey:
    created: str
    machine: dict[str, str]  # The hardware, the driver and the versions of packages.
    steps: list[Step]
    has_results: bool = False


class Surveyed(NamedTuple):
    """All that a survey's file holds."""

    survey: Survey
    results: Results | None


@dataclass(frozen=True)
class _SurveyFile:
    format: int
    survey: Survey | None = None


def save_survey(path: Path, survey: Survey, results: Results | None) -> None:
    fields = json.loads(to_json(results)) if results else {}
    save_json(path, {"format": upgrades.FORMAT, "survey": survey, **fields})


def load_survey(path: Path) -> Surveyed | None:
    """Return the survey in a file and its results, or None if the path is no survey's file."""
    if not path.is_file():
        return None
    survey = load_json(path, _SurveyFile, upgrades.RESULTS).survey
    if survey is None:
        return None
    return Surveyed(survey, load_results(path) if survey.has_results else None)
