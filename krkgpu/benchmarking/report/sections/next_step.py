"""The command that uses a saved model."""

import os
from dataclasses import dataclass
from pathlib import Path

from krkgpu.benchmarking.report.formats.render import Prose
from krkgpu.benchmarking.results import Results
from krkgpu.support.text import command_line
from krkgpu.tables.options import ReadOptions

_FIRST_FORMAT_WITH_PROBABILITIES = 3
_DELIMITER_NAMES = {"\t": "tab", " ": "space"}


@dataclass(frozen=True)
class Paths:
    """The paths of the results and of the data, as the user gave them.

    Only a terminal shows them, since a stored report may be passed on.
    """

    folder: Path | None = None
    data: Path | None = None


def next_step(results: Results, paths: Paths) -> Prose:
    """Return the command that uses the saved model, and how to adapt it."""
    if not results.model_backend:
        return Prose("", [])
    folder = path_argument(paths.folder or Path())
    data = paths.data or Path(results.data.name)
    if paths.data or data.suffix:
        words, sentences = _predict_command(results, folder, data)
    else:  # The rows were generated, or came from Python.
        has_test = any(run.test for run in results.finished(results.main_split))
        words = ["krkgpu", "evaluate" if has_test else "export", folder]
        sentences = ["To label new rows, give predict this folder and then their file."]
    if not paths.folder:
        sentences.insert(0, "Run this in the folder of the results.")
    return Prose("To use the model", sentences, command=command_line(words))


def _predict_command(results: Results, folder: str, data: Path) -> tuple[list[str], list[str]]:
    """Return the words of a command that predicts the training file, and sentences about it."""
    kept = results.reading.drop[0] if results.reading.drop else "COLUMN"
    sentences = [
        f"Put the path of the rows to predict in place of {data.name}. To copy a column, such "
        f"as an ID, add {command_line(['--keep', kept])}."
    ]
    words = ["krkgpu", "predict", folder, path_argument(data), *_form_options(results.reading)]
    if results.data.classes and results.format >= _FIRST_FORMAT_WITH_PROBABILITIES:
        words.append("--probability")
        if not results.probabilities:
            sentences.append("Labels go by the scores, so a label need not be the likeliest class.")
    words += ["--out", path_argument(Path(f"{data.stem}-predictions.csv"))]
    return words, sentences


def path_argument(path: Path) -> str:
    """Keep a path from being taken for an option."""
    return os.path.join(os.curdir, path) if str(path).startswith("-") else str(path)


def _form_options(reading: ReadOptions) -> list[str]:
    """Return the options for the file's form that a model does not remember."""
    given = {
        "--format": reading.format,
        "--delimiter": _DELIMITER_NAMES.get(reading.delimiter or "", reading.delimiter),
        "--sheet": reading.sheet,
        "--skip-rows": reading.skip_rows,
    }
    words = [f"{option}={value}" for option, value in given.items() if value]
    if reading.header is not None:
        words.append("--header" if reading.header else "--no-header")
    return words
