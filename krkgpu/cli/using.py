"""What the commands that use a saved model do."""

from pathlib import Path

from krkgpu.data.krk import load_dataset
from krkgpu.evaluation import evaluate
from krkgpu.model import load_model, load_test_rows
from krkgpu.report.answer_tables import TEST_HEADERS, confusion_headers, confusion_rows, test_cells
from krkgpu.report.document import Document, Table
from krkgpu.report.formats import as_text
from krkgpu.report.numbers import counted, whole


def evaluate_model(folder: Path, data: Path | None) -> None:
    model = load_model(folder)
    if data:
        dataset = load_dataset(data)
        x, y = dataset.x, dataset.y
    else:
        x, y = load_test_rows(folder, model)
    test, _ = evaluate(y, model.scores(x))
    tables = [
        Table("Test rows", ["Rows", *TEST_HEADERS], [[whole(test.rows), *test_cells(test)]], 0),
        Table(
            "Confusion matrix",
            confusion_headers(model.classes),
            confusion_rows(test, model.classes),
        ),
    ]
    about = (
        f"The model was fitted by {model.backend}: C = {model.c:.6g}, gamma = "
        f"{model.expansion.gamma:.6g}, {counted(len(model.expansion.vectors), 'support vector')}."
    )
    print(as_text(Document("evaluate", [about], tables)), end="")
