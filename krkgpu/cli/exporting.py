"""What `export` and `data` do."""

from pathlib import Path
from typing import Any

import numpy as np

from krkgpu.benchmarking.results import RESULTS_FILE
from krkgpu.cli.models import trained_on_all
from krkgpu.storage.model_file import load_model, load_test_rows
from krkgpu.storage.own_files import require_own_or_empty, write_own, writing_anywhere
from krkgpu.support.errors import InputError, require_choice
from krkgpu.support.files import require_replaceable
from krkgpu.support.sparse import Rows, compressed
from krkgpu.support.text import command_line, counted, printable, wrapped
from krkgpu.tables import export
from krkgpu.tables.columns import CATEGORY, NUMBER
from krkgpu.tables.diagnostics import Diagnostics
from krkgpu.tables.encoding.inputs import SparseEncoding
from krkgpu.tables.generated.krk import USUAL_BOARD, krk_text
from krkgpu.tables.model import Model

FORMATS = ("libsvm", "sklearn", "onnx")
# An export is checked on all test rows, or on as many as these multiplications allow.
_MOST_TERMS, _FEWEST_ROWS = 2 * 10**9, 200


def write_table(out: Path, board: int | None, force: bool) -> None:
    _write_all({out: krk_text(USUAL_BOARD if board is None else board).encode()}, force)


def export_model(folder: Path, out: Path, to: str, force: bool) -> None:
    require_choice("--to", to, FORMATS)
    model = load_model(folder)
    if trained_on_all(folder):
        x, y, which = _drawn_rows(model), None, "drawn row"
    else:
        x, y, _ = load_test_rows(folder, model)
        which = "test row"
    terms = model.svm.terms_per_row
    checked = x[:: 1 + x.shape[0] // max(_MOST_TERMS // max(terms, 1), _FEWEST_ROWS)]
    if to == "libsvm":
        usage = _export_to_libsvm(model, x, y, checked, out, force)
    else:
        from krkgpu.estimators.export.files import onnx_export, sklearn_export

        path = out / (export.SKLEARN_FILE if to == "sklearn" else export.ONNX_FILE)
        content, usage = (sklearn_export if to == "sklearn" else onnx_export)(model, checked, path)
        _write_all({path: content}, force)
    print(f"It predicts as the model does on {counted(checked.shape[0], which)}. To use it:\n")
    print("\n".join(printable(f"    {line}") for line in usage))


def _drawn_rows(model: Model) -> Rows:
    """Return rows within the columns' ranges, for a model that has no test rows."""
    schema = model.schema
    if isinstance(model.encoding, SparseEncoding):  # Its vectors have the same zeros as its rows.
        return abs(model.svm.vectors[:_FEWEST_ROWS]).ceil()
    random = np.random.RandomState(0)
    x = np.zeros((_FEWEST_ROWS, schema.values))
    x[:, schema.features :] = random.rand(_FEWEST_ROWS, schema.values - schema.features) < 0.01
    for k, column in enumerate(schema.columns):
        if column.kind == CATEGORY:
            x[:, k] = random.randint(len(column.categories), size=_FEWEST_ROWS)
        elif not column.words:
            low, high = column.span or (1.0, 8.0)
            x[:, k] = random.uniform(low, high, _FEWEST_ROWS)
            if column.kind != NUMBER:  # Not every value between two dates can be written.
                x[:, k] = random.choice([low, high], _FEWEST_ROWS)
    return compressed(x) if schema.values > schema.features else x


def _export_to_libsvm(
    model: Model, x: Rows, y: Any, checked: Rows, out: Path, force: bool
) -> list[str]:
    """Write the model and any test rows. Return the command that uses them."""
    expected = model.decisions(checked, Diagnostics()).predictions
    if model.regression:
        labels = None
        text = export.regression_text(model.regression.in_own_units(model.svm))
        note = (
            "LIBSVM's predictions, and the targets of the test rows, are in the target's own units."
        )
    else:
        labels = export.libsvm_labels(model.schema.class_names)
        text = export.model_text(model.svm, labels)
        note = _meanings(labels, model.schema.class_names)
        expected = np.take(labels, expected)
    export.require_agreement(
        model, checked, expected, export.libsvm_predictions(text, model.encoding.apply(checked))
    )
    model_path, rows_path = out / export.LIBSVM_MODEL_FILE, out / export.LIBSVM_ROWS_FILE
    contents = {model_path: text.encode()}
    if y is not None:
        contents[rows_path] = export.rows_text(model.encoding.apply(x), y, labels).encode()
    _write_all(contents, force)
    print(wrapped(note))
    rows = "SCALED_ROWS" if y is None else str(rows_path)
    return [command_line(["svm-predict", rows, str(model_path), "predictions.txt"])]


def _meanings(labels: list[int], names: tuple[str, ...]) -> str:
    meanings = [f"{label} is {name}" for label, name in zip(labels, names, strict=True)]
    if len(names) == 2:
        negative, positive = meanings
        return f"Label {positive}, and {negative}."
    return f"Label {', '.join(meanings)}."


def _write_all(contents: dict[Path, bytes], force: bool) -> None:
    """Write each file, after checking that all of them may be written."""
    for path, content in contents.items():
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a plain file; use another --out")
        if path.exists() and path.read_bytes() not in (b"", content):
            require_own_or_empty(path)
            if not force:
                raise InputError(
                    f"{path} holds something else; use another --out, or --force to replace it"
                )
    require_replaceable(contents)
    for path, content in contents.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        if (path.parent / RESULTS_FILE).exists():  # A later run there then removes it.
            write_own(path.parent, {path.name: content})
        else:
            with writing_anywhere(path) as stream:
                stream.write(content)
        if path.name in (export.SKLEARN_FILE, export.ONNX_FILE):
            print(printable(f"Wrote {path}"))
        else:
            print(printable(f"Wrote {counted(len(content.splitlines()), 'line')} to {path}"))
