"""What `evaluate`, `export` and `data` do."""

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
from krkgpu.storage.own_files import require_own_or_empty, write_own, writing_anywhere
from krkgpu.support.errors import InputError, log
from krkgpu.support.files import require_replaceable
from krkgpu.support.machine import usable_cores
from krkgpu.support.text import counted, printable, wrapped
from krkgpu.svm.votes import Decisions
from krkgpu.tables.diagnostics import Diagnostics
from krkgpu.tables.export import (
    LIBSVM_MODEL_FILE,
    LIBSVM_ROWS_FILE,
    libsvm_labels,
    model_text,
    regression_text,
    rows_text,
)
from krkgpu.tables.generated.krk import USUAL_BOARD, krk_text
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
    elif _trained_on_all(folder):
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


def _trained_on_all(folder: Path) -> bool:
    """Return whether the folder's model was trained on every row, and so has no test rows."""
    if (folder / TEST_ROWS_FILE).exists():
        return False
    if not (folder / RESULTS_FILE).exists():
        return bool(interim_rows_in(folder))
    results = load_results(folder)
    return not any(run.test for run in results.finished(results.main_split))


def write_table(out: Path, board: int | None, force: bool) -> None:
    _write_all({out: krk_text(USUAL_BOARD if board is None else board)}, force)


def export_model(folder: Path, out: Path, force: bool) -> None:
    model = load_model(folder)
    if model.regression:
        labels = None
        text = regression_text(model.regression.in_own_units(model.svm))
        note = (
            "LIBSVM's predictions, and the targets of the test rows, are in the target's own units."
        )
    else:
        labels = libsvm_labels(model.schema.class_names)
        text = model_text(model.svm, labels)
        note = _meanings(labels, model.schema.class_names)
    texts = {out / LIBSVM_MODEL_FILE: text}
    if not _trained_on_all(folder):
        x, y, _ = load_test_rows(folder, model)
        texts[out / LIBSVM_ROWS_FILE] = rows_text(model.encoding.apply(x), y, labels)
    _write_all(texts, force)
    print(wrapped(note))


def _meanings(labels: list[int], names: tuple[str, ...]) -> str:
    meanings = [f"{label} is {name}" for label, name in zip(labels, names, strict=True)]
    if len(names) == 2:
        negative, positive = meanings
        return f"Label {positive}, and {negative}."
    return f"Label {', '.join(meanings)}."


def _write_all(texts: dict[Path, str], force: bool) -> None:
    """Write each text to its file, after checking that all of them may be written."""
    for path, text in texts.items():
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a plain file; use another --out")
        if path.exists() and path.read_bytes() not in (b"", text.encode()):
            require_own_or_empty(path)
            if not force:
                raise InputError(
                    f"{path} holds something else; use another --out, or --force to replace it"
                )
    require_replaceable(texts)
    for path, text in texts.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        if (path.parent / RESULTS_FILE).exists():  # A later run there then removes it.
            write_own(path.parent, {path.name: text.encode()})
        else:
            with writing_anywhere(path) as stream:
                stream.write(text.encode())
        print(printable(f"Wrote {counted(len(text.splitlines()), 'line')} to {path}"))
