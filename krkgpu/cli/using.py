"""What the commands that use a saved model do."""

import csv
import logging
import sys
from pathlib import Path

from krkgpu.data.loading import load_test, load_unlabelled
from krkgpu.data.options import ReadOptions
from krkgpu.evaluation import evaluate
from krkgpu.metrics import is_positive
from krkgpu.model import load_model, load_test_rows
from krkgpu.report.answer_tables import TEST_HEADERS, confusion_headers, confusion_rows, test_cells
from krkgpu.report.document import Document, Table
from krkgpu.report.formats import as_text
from krkgpu.report.numbers import whole
from krkgpu.text import counted, inert


def evaluate_model(folder: Path, data: Path | None, reading: ReadOptions) -> None:
    model = load_model(folder)
    if data:
        rows = load_test(data, reading, model.schema)
        logging.getLogger("krkgpu").info("%s: %s", rows.name, " ".join(rows.notes))
        x, y = rows.x, rows.y
    else:
        x, y = load_test_rows(folder, model)
    test, _ = evaluate(y, model.scores(x))
    classes = model.schema.classes.names
    tables = [
        Table("Test rows", ["Rows", *TEST_HEADERS], [[whole(test.rows), *test_cells(test)]], 0),
        Table("Confusion matrix", confusion_headers(classes), confusion_rows(test, classes)),
    ]
    about = (
        f"The model was fitted by {model.backend}: C = {model.c:.6g}, gamma = "
        f"{model.expansion.gamma:.6g}, {counted(len(model.expansion.vectors), 'support vector')}."
    )
    print(as_text(Document("evaluate", [about], tables)), end="")


def predict_rows(folder: Path, data: Path, reading: ReadOptions) -> None:
    """A row that --missing drop leaves out gets empty fields, so that the lines still match."""
    model = load_model(folder)
    x, dropped = load_unlabelled(data, reading, model.schema)
    names = [inert(name) for name in model.schema.classes.names]
    csv.writer(sys.stdout, lineterminator="\n").writerows(
        ("", "") if out else (names[is_positive(score)], score)
        for score, out in zip(model.scores(x).tolist(), dropped.tolist(), strict=True)
    )
