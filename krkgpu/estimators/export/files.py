"""The file of each format, checked against the model, with the lines that use it."""

import io
import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from krkgpu.estimators.export import make_known_to_skl2onnx
from krkgpu.estimators.export.layout import positions_of, takes_a_matrix
from krkgpu.estimators.export.stock_pipeline import stock_pipeline
from krkgpu.estimators.export.stock_reading import is_named, names_by_pandas
from krkgpu.estimators.export.trial_rows import frame_of
from krkgpu.estimators.saved import GAPS_TO_PANDAS, pipeline_of
from krkgpu.support.errors import InputError
from krkgpu.support.sparse import Rows, compressed, dense, row_blocks
from krkgpu.tables.columns import NUMBER, Column, Schema
from krkgpu.tables.export import require_agreement
from krkgpu.tables.model import Model

_OPSETS = {"": 17, "ai.onnx.ml": 2}
_FAR_FROM_ZERO = 100  # In spans. float32 keeps too few digits of a column that lies further off.
_LARGEST_FLOAT32 = 1e38


class Export(NamedTuple):
    content: bytes
    usage: list[str]  # Lines of Python.


def _require_same(model: Model, x: Rows, predictions: Any, probabilities: Any) -> None:
    """Compare what an export says of some rows with what the model says."""
    inputs = model.encoding.apply(x)
    svm = pipeline_of(model)[-1]
    errors = 0.0
    if probabilities is not None:
        errors = np.abs(svm.predict_proba(inputs) - probabilities).max(axis=1)
    require_agreement(model, x, svm.predict(inputs), predictions, errors)


def _matrix_of(schema: Schema, x: Rows) -> Rows:
    """Return the rows with the training file's other features too, as zeros."""
    if not schema.dropped:
        return x
    x = compressed(x)
    places = np.take(positions_of(schema), x.indices)
    return compressed((x.data, places, x.indptr), (x.shape[0], schema.width - 1))


def _lines_that_read(schema: Schema) -> list[str]:
    if takes_a_matrix(schema):
        return [
            "from sklearn.datasets import load_svmlight_file",
            f'rows, _ = load_svmlight_file("new.libsvm", n_features={schema.width - 1}, '
            f"zero_based={schema.first_index == 0})",
        ]
    options = ""
    is_generated = schema.is_krk and schema.label == "depth"  # `krkgpu data` writes no header.
    if is_generated or not schema.named:
        options += ", header=None"
    if schema.decimal == ",":
        options += ', sep=";", decimal=","'
    if any(GAPS_TO_PANDAS.intersection(column.categories) for column in schema.columns):
        options += ', keep_default_na=False, na_values=[""]'
    return ["import pandas", f'rows = pandas.read_csv("new.csv"{options})']


def _quoted(path: Path) -> str:
    return json.dumps(str(path), ensure_ascii=False)


def sklearn_export(model: Model, x: Rows, path: Path) -> Export:
    import joblib

    stream = io.BytesIO()
    joblib.dump(stock_pipeline(model), stream)
    opened = joblib.load(io.BytesIO(stream.getvalue()))
    schema = model.schema
    rows = _matrix_of(schema, x) if takes_a_matrix(schema) else frame_of(schema, x)
    probabilities = opened.predict_proba(rows) if model.calibration else None
    _require_same(model, x, opened.predict(rows), probabilities)

    usage = ["import joblib", *_lines_that_read(schema), f"model = joblib.load({_quoted(path)})"]
    usage.append("print(model.predict(rows))")
    if model.calibration:
        usage.append("print(model.classes_, model.predict_proba(rows))")
    return Export(stream.getvalue(), usage)


def _type_of(column: Column) -> type:
    if column.kind != NUMBER:
        return object
    low, high = column.span or (0.0, 0.0)
    size = max(abs(low), abs(high))
    is_rough = size > _FAR_FROM_ZERO * (high - low) > 0 or size > _LARGEST_FLOAT32
    return np.float64 if is_rough else np.float32


def _input_names(schema: Schema) -> list[str]:
    """They are the columns' names in pandas, or else their positions from 0."""
    if is_named(schema):
        return [column.name for column in schema.columns]
    return list(map(str, positions_of(schema)))


def _onnx_model(model: Model) -> Any:
    from skl2onnx import convert_sklearn
    from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType, StringTensorType

    make_known_to_skl2onnx()
    tensors: dict[type, Any] = {
        np.float32: FloatTensorType,
        np.float64: DoubleTensorType,
        object: StringTensorType,
    }
    types = [
        (f"column_{k}", tensors[_type_of(column)]([None, 1]))
        for k, column in enumerate(model.schema.columns)
    ]
    converted = convert_sklearn(pipeline_of(model), "krkgpu", types, target_opset=_OPSETS)
    _name_the_inputs(converted.graph, _input_names(model.schema))
    return converted


def _name_the_inputs(graph: Any, names: list[str]) -> None:
    """skl2onnx would respell the names. Any other tensor that has one of them gives way."""
    renamed = {name: f"{name} of the model" for name in names}
    renamed |= {given.name: name for given, name in zip(graph.input, names, strict=True)}
    for tensor in (*graph.input, *graph.output, *graph.initializer, *graph.value_info):
        tensor.name = renamed.get(tensor.name, tensor.name)
    for node in graph.node:
        for tensors in (node.input, node.output):
            tensors[:] = [renamed.get(name, name) for name in tensors]


def onnx_export(model: Model, x: Rows, path: Path) -> Export:
    try:
        import onnxruntime

        from krkgpu.estimators.export.onnx_graph import require_expressible

        require_expressible(model)
        content = _onnx_model(model).SerializeToString()
    except ImportError as error:
        raise InputError(
            '--to onnx needs the extra `onnx`: pip install ".[onnx]" in the krkgpu checkout'
        ) from error
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])

    schema = model.schema
    x = dense(x).copy()
    frame = frame_of(schema, x).rename(columns=str)
    inputs = {}
    for k, (name, column) in enumerate(zip(_input_names(schema), schema.columns, strict=True)):
        if column.kind == NUMBER:
            inputs[name] = frame[[name]].to_numpy(_type_of(column))
            x[:, k] = inputs[name][:, 0]  # The model gets the same rounded values.
        else:
            inputs[name] = frame[[name]].fillna("").to_numpy(object)
    blocks = row_blocks(len(x), len(model.svm.codes))
    answers = [session.run(None, {name: inputs[name][part] for name in inputs}) for part in blocks]
    predictions, *others = map(np.concatenate, zip(*answers, strict=True))
    _require_same(model, x, predictions.ravel(), others[0] if others else None)

    usage = ["import onnxruntime", *_lines_that_read(schema)]
    if takes_a_matrix(schema):
        usage += ["import pandas", "rows = pandas.DataFrame(rows.toarray())"]
    if not is_named(schema):
        usage.append("rows.columns = map(str, range(rows.shape[1]))")
    else:
        usage.append("rows = rows.rename(columns=str.strip)")
        if names := names_by_pandas(schema):
            usage.append(f"rows = rows.rename(columns={json.dumps(names)})")
    return Export(
        content, [*usage, f"session = onnxruntime.InferenceSession({_quoted(path)})", *_ONNX_USAGE]
    )


_ONNX_USAGE = [
    'types = {"tensor(float)": "float32", "tensor(double)": "float64"}',
    "inputs = {}",
    "for column in session.get_inputs():",
    "    values = rows[[column.name]].to_numpy(types.get(column.type, object))",
    "    inputs[column.name] = values if column.type in types else values.astype(str)",
    "print(*session.run(None, inputs))",
]
