"""What `evaluate`, `predict`, `export` and `data` do."""

import csv
import sys
from pathlib import Path

import numpy as np

from krkgpu.data.krk import USUAL_BOARD, krk_text
from krkgpu.data.loading import load_test, load_unlabelled
from krkgpu.data.options import ReadOptions
from krkgpu.report.figures import kernel_in_words, parameters_of, whole
from krkgpu.report.render import Document, Table, as_text, wrapped
from krkgpu.report.tables import TEST_HEADERS, class_table, confusion_table, means_note, test_cells
from krkgpu.support.arrays import Floats
from krkgpu.support.errors import InputError, log
from krkgpu.support.files import write_text
from krkgpu.support.text import counted, inert, printable
from krkgpu.svm.export import (
    LIBSVM_MODEL_FILE,
    LIBSVM_ROWS_FILE,
    libsvm_labels,
    model_text,
    rows_text,
)
from krkgpu.svm.metrics import evaluate
from krkgpu.svm.saved_model import Model, load_model, load_test_rows
from krkgpu.svm.votes import class_scores, vote


def evaluate_model(folder: Path, data: Path | None, reading: ReadOptions) -> None:
    model = load_model(folder)
    if data:
        rows = load_test(data, reading, model.schema)
        log.info("%s: %s", rows.name, " ".join(rows.notes))
        x, y, weights = rows.x, rows.y, rows.weights
    else:
        x, y, weights = load_test_rows(folder, model)
    test, _ = evaluate(y, model.scores(x), set(model.svm.codes.tolist()), weights)
    classes, figures = model.schema.classes.names, [[whole(test.rows), *test_cells(test)]]
    matrix = confusion_table(test, classes)
    wide = [] if matrix.rows else ["The confusion matrix is too wide to show."]
    overall = Table("Test rows", ["Rows", *TEST_HEADERS], figures, 0, means_note(test) + wide)
    tables = [table for table in (overall, class_table(test, classes), matrix) if table.rows]
    svm = model.svm
    about = (
        f"The model was fitted by {model.backend}: {parameters_of(model.c, svm.kernel)}"
        f"{kernel_in_words(svm.kernel)}, {counted(len(svm.vectors), 'support vector')}."
    )
    print(as_text(Document("evaluate", [about], tables)), end="")


def predict_rows(folder: Path, data: Path, reading: ReadOptions) -> None:
    """A row that --missing drop leaves out gets empty fields, so that the lines still match."""
    model = load_model(folder)
    x, dropped = load_unlabelled(data, reading, model.schema)
    names = [inert(name) for name in model.schema.classes.names]
    csv.writer(sys.stdout, lineterminator="\n").writerows(
        ("", "") if out else (names[code], score)
        for code, score, out in zip(*_predictions(model, x), dropped.tolist(), strict=True)
    )


def _predictions(model: Model, x: Floats) -> tuple[list[int], list[float]]:
    """Return each row's class, and its score: of the one pair, or else of that class."""
    codes, figures = [], []
    for block in np.array_split(x, 1 + len(x) * len(model.svm.offsets) // 2**22):
        scores = model.scores(block)
        winners = vote(scores)
        own = (
            scores[0] if len(scores) == 1 else class_scores(scores)[winners, np.arange(len(block))]
        )
        codes += winners.tolist()
        figures += own.tolist()
    return codes, figures


def write_table(out: Path, board: int | None, force: bool) -> None:
    _write_all({out: krk_text(USUAL_BOARD if board is None else board)}, force)


def export_model(folder: Path, out: Path, force: bool) -> None:
    model = load_model(folder)
    x, y, _ = load_test_rows(folder, model)
    names = model.schema.classes.names
    labels = libsvm_labels(names)
    texts = {
        out / LIBSVM_MODEL_FILE: model_text(model.svm, labels),
        out / LIBSVM_ROWS_FILE: rows_text(model.inputs(x), y, labels),
    }
    _write_all(texts, force)
    meanings = [f"{label} is {name}" for label, name in zip(labels, names, strict=True)]
    print(
        wrapped(
            f"Label {', and '.join(meanings[::-1]) if len(names) == 2 else ', '.join(meanings)}."
        )
    )


def _write_all(texts: dict[Path, str], force: bool) -> None:
    for path, text in texts.items():
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a plain file; use another --out")
        if path.exists() and not force and path.read_bytes() not in (b"", text.encode()):
            raise InputError(
                f"{path} holds something else; use another --out, or --force to replace it"
            )
    for path, text in texts.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_text(path, text)
        print(printable(f"Wrote {counted(len(text.splitlines()), 'line')} to {path}"))
