"""results.json."""

import json
from pathlib import Path

from krkgpu.errors import InputError, describe
from krkgpu.files import write_text
from krkgpu.harness.results import FORMAT, OK, Results
from krkgpu.plain import from_plain, require_known_format, to_plain

RESULTS_FILE = "results.json"


def save_results(folder: Path, results: Results) -> None:
    text = json.dumps(to_plain(results), indent=1, allow_nan=False)
    write_text(folder / RESULTS_FILE, text + "\n")


def load_results(folder: Path) -> Results:
    path = folder if folder.is_file() else folder / RESULTS_FILE
    if not path.is_file():
        raise InputError(f"{path} does not exist; name a folder that a finished run has written")
    try:
        plain = json.loads(path.read_bytes())
        require_known_format(path, plain["format"], FORMAT)
        results = from_plain(Results, plain)
        _require_whole(results)
    except InputError:
        raise
    except (ValueError, TypeError, KeyError, IndexError) as error:
        raise InputError(f"{path} is damaged ({describe(error)})") from error
    return results


def _require_whole(results: Results) -> None:
    if not results.runs:
        raise ValueError("it has no runs")
    for run in results.runs:
        winners = [stage.best for stage in run.stages]  # Reads every cell.
        if run.status == OK and not (winners and run.best and run.test and run.seconds["search"]):
            raise ValueError(f"the run of {run.backend} is incomplete")
