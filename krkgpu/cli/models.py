"""What `evaluate` does."""

from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from krkgpu.benchmarking.report.formats.render import Document, as_text
from krkgpu.benchmarking.report.sections.figures import kernel_in_words, parameters_of
from krkgpu.benchmarking.report.sections.quality import quality_of
from krkgpu.benchmarking.results import RESULTS_FILE, load_results
from krkgpu.cli.prediction_output import PredictionOutput
from krkgpu.storage.model_file import TEST_ROWS_FILE, interim_rows_in, load_model, load_test_rows
from krkgpu.support.errors import InputError, log
from krkgpu.support.machine import usable_cores
from krkgpu.support.text import counted
from krkgpu.svm.votes import Decisions
from krkgpu.tables.diagnostics import Diagnostics
from krkgpu.tables.loading import labelled_blocks, labels_and_weights, notes_on
from krkgpu.tables.model import Model
from krkgpu.tables.options import ReadOptions


def evaluate_model(
    folder: Path, data: Path | None, reading: ReadOptions, threshold: float | None
) -> None:
    """Print a saved model's metrics on a file, or else on the test rows that were saved with it.

    Of each block of a file only the labels and the scores are kept, which an exact AUC needs.
    """
    model = load_model(folder)
    diagnostics = Diagnostics()
    output = PredictionOutput(model, threshold=threshold)
    if data:
        with (
            sparing_a_core(),
            labelled_blocks(data, reading, model.schema) as (head, label, blocks),
        ):
            diagnostics = head.diagnostics
            parts = [part._replace(x=model.decisions(part.x, diagnostics)) for part in blocks]
        y, weights = labels_and_weights(parts, head.source)
        decisions = Decisions.joined(part.x for part in parts)
        log.info("%s: %s", data.name, " ".join(notes_on(head, model.schema, label)))
    elif trained_on_all(folder):
        raise InputError(f"the model in {folder} was trained on every row; give DATA to test it on")
    else:
        x, y, weights = load_test_rows(folder, model)
        decisions = model.decisions(x, diagnostics)
    for warning in diagnostics.warnings:
        log.warning(warning)
    trained_classes = np.unique(model.svm.codes).tolist()
    test, _ = model.formulation.evaluate(y, output.decided(decisions), trained_classes, weights)
    grouped = model.schema.group_position is not None
    tables = quality_of(test, grouped).evaluation_tables(model.schema.class_names)
    print(as_text(Document("evaluate", _describe_model(model, threshold), tables)), end="")


def _describe_model(model: Model, threshold: float | None) -> list[str]:
    svm = model.svm
    about = (
        f"The model was fitted by {model.backend}: {parameters_of(model.c, svm.kernel)}"
        f"{kernel_in_words(svm.kernel)}, {counted(len(svm.codes), 'support vector')}."
    )
    sentences = [about]
    if threshold is not None:
        positive = model.schema.class_names[1]
        sentences.append(f"A row is called {positive} from a probability of {threshold:g} up.")
    return sentences


def sparing_a_core() -> Any:
    """Return a context in which BLAS leaves one core free.

    Its idle threads spin, and would take the core on which the next block is being read.
    """
    return threadpool_limits(max(1, usable_cores() - 1))


def trained_on_all(folder: Path) -> bool:
    """Return whether the folder's model was trained on every row, and so has no test rows."""
    if (folder / TEST_ROWS_FILE).exists():
        return False
    if not (folder / RESULTS_FILE).exists():
        return bool(interim_rows_in(folder))
    results = load_results(folder)
    return not any(run.test for run in results.finished(results.main_split))
