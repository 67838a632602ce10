"""The two steps of a saved model as ONNX operators. They compute in float64.

skl2onnx's own SVM works in float32, which is too rough at a large C, and has other probabilities.
"""

from typing import Any

import numpy as np
from onnx import TensorProto, helper

from krkgpu.estimators import sklearn_private
from krkgpu.estimators.export import layout
from krkgpu.support.arrays import Floats
from krkgpu.support.errors import InputError
from krkgpu.support.sparse import dense
from krkgpu.svm.calibration import Calibration
from krkgpu.svm.kernel import RBF
from krkgpu.svm.model import Svm
from krkgpu.svm.votes import pairs_by_class, pairs_of
from krkgpu.tables.columns import NUMBER, TEXT, TIME, Schema
from krkgpu.tables.encoding import expansion
from krkgpu.tables.encoding.inputs import TF_IDF, DenseEncoding, SparseEncoding
from krkgpu.tables.model import Model
from krkgpu.tables.values import MISSING, number_of

_MOST_COLUMNS = 10_000
_MOST_NUMBERS = 2 * 10**8  # An ONNX file holds at most 2 GB.
_LARGEST_EXPONENT = 700.0
_TINY = 1e-300


class Graph:
    """Adds operators to skl2onnx's container. A tensor is known by its name."""

    def __init__(self, scope: Any, container: Any) -> None:
        self._scope = scope
        self._container = container

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Return the operator's output. An input that is no name becomes a constant."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output: str = self._scope.get_unique_variable_name(operator.lower())
        name = self._scope.get_unique_operator_name(operator)
        self._container.add_node(operator, names, [output], name=name, **attributes)
        return output

    def _constant(self, values: Any) -> str:
        array = np.asarray(values)
        name: str = self._scope.get_unique_variable_name("constant")
        if array.dtype.kind == "U":
            texts = [text.encode() for text in array.tolist()]
            self._container.add_initializer(name, TensorProto.STRING, array.shape, texts)
        else:
            self._container.add_initializer(
                name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape, array
            )
        return name

    def doubles(self, tensor: str) -> str:
        return self("Cast", tensor, to=TensorProto.DOUBLE)

    def columns(self, matrix: str, places: Any) -> str:
        return self("Gather", matrix, np.asarray(places, np.int64), axis=1)

    def row_sums(self, matrix: str) -> str:
        return self("ReduceSum", matrix, np.array([1], np.int64), keepdims=1)

    def output(self, tensor: str, variable: Any) -> None:
        name = self._scope.get_unique_operator_name("Identity")
        self._container.add_node("Identity", [tensor], [variable.full_name], name=name)


def require_expressible(model: Model) -> None:
    for column in model.schema.columns:
        if column.kind in (TIME, TEXT):
            what = "dates" if column.kind == TIME else "free text"
            raise InputError(
                f"column {column.name!r} has {what}, which ONNX cannot prepare; use --to sklearn, "
                "or run again with that column in --drop"
            )
    svm = model.svm
    numbers = len(svm.codes) * (model.encoding.count + len(svm.intercepts))
    if model.schema.unlisted or model.schema.features > _MOST_COLUMNS or numbers > _MOST_NUMBERS:
        raise InputError("the model has too many features or vectors for ONNX; use --to sklearn")


# From the columns to the SVM's inputs.


def convert_columns(scope: Any, operator: Any, container: Any) -> None:
    """The inputs are the model's columns in their order, or else one matrix of them all."""
    model: Model = operator.raw_operator.model
    require_expressible(model)
    graph = Graph(scope, container)
    inputs = [variable.full_name for variable in operator.inputs]
    if len(inputs) == 1:
        inputs = [graph.columns(inputs[0], [k]) for k in range(model.schema.features)]
    if isinstance(model.encoding, DenseEncoding):
        features = _scaled(
            graph, _features(graph, inputs, model.schema, model.encoding), model.encoding
        )
    else:
        features = _sparse_features(graph, inputs, model.encoding)
    graph.output(features, operator.outputs[0])


def _filled(graph: Graph, matrix: str, means: Floats) -> str:
    return graph("Where", graph("IsNaN", matrix), means, matrix)


def _sparse_features(graph: Graph, inputs: list[str], encoding: SparseEncoding) -> str:
    means, factors = layout.spelt_out(encoding)
    x = _filled(graph, graph("Concat", *map(graph.doubles, inputs), axis=1), means)
    if encoding.method != TF_IDF:
        return graph("Mul", x, factors)
    x = graph(
        "Mul", graph("Add", graph("Min", x, 1.0), graph("Log", graph("Max", x, 1.0))), factors
    )
    length = graph("Sqrt", graph.row_sums(graph("Mul", x, x)))
    return graph("Div", x, graph("Max", length, _TINY))


def _features(graph: Graph, inputs: list[str], schema: Schema, encoding: DenseEncoding) -> str:
    features = encoding.features
    numbers = layout.numbers_of(schema, features)
    parts, order = [], [numbers.values, numbers.marks]
    if len(numbers.columns):
        parts.append(graph("Concat", *(graph.doubles(inputs[k]) for k in numbers.columns), axis=1))
    if len(numbers.marks):
        parts.append(graph.doubles(graph("IsNaN", graph.columns(parts[0], numbers.marked))))
    for k, column in enumerate(schema.columns):
        if column.kind != NUMBER and k in features.source:
            lookup = layout.lookup_of(schema, features, k)
            parts.append(_looked_up(graph, inputs[k], lookup, any_case=column.any_spelling))
            order.append(lookup.features)
    x = graph.columns(graph("Concat", *parts, axis=1), np.argsort(np.concatenate(order)))
    x = _filled(graph, x, features.means)
    if not features.distances:
        return x
    first, second = (
        graph.columns(x, own) for own in (expansion.FIRST_PIECE, expansion.SECOND_PIECE)
    )
    return graph("Concat", x, graph("Abs", graph("Sub", first, second)), axis=1)


def _spellings(text: str, any_case: bool) -> set[str]:
    """ONNX cannot respell a text, so the usual ways of writing it are all listed."""
    found = {text, f"'{text}'"}
    if (number := number_of(text)) is not None:
        found |= {str(number), str(number).removesuffix(".0")}
    if any_case or text.casefold() in ("true", "false"):
        found |= {text.lower(), text.upper(), text.title(), text.capitalize()}
    return found | {f" {each}" for each in found} | {f"{each} " for each in found}


def _looked_up(graph: Graph, texts: str, lookup: layout.Lookup, any_case: bool) -> str:
    *own_rows, gap, other = lookup.rows.tolist()
    rows = {spelt: gap for word in (*MISSING, "NaN", "None") for spelt in _spellings(word, True)}
    for text, row in zip(lookup.texts, own_rows, strict=True):
        rows |= dict.fromkeys(_spellings(text, any_case), row)
    rows |= dict(zip(lookup.texts, own_rows, strict=True))
    keys = sorted(rows)
    places = graph(
        "LabelEncoder",
        graph("Reshape", texts, np.array([-1], np.int64)),
        op_domain="ai.onnx.ml",
        op_version=2,
        keys_strings=[key.encode() for key in keys],
        values_int64s=[rows[key] for key in keys],
        default_int64=other,
    )
    return graph("Gather", lookup.table, places, axis=0)


def _scaled(graph: Graph, x: str, encoding: DenseEncoding) -> str:
    scaling = encoding.scaling
    has_knee, pivot, knee, low, high = layout.compressions_of(scaling)
    if len(has_knee):
        ratio = graph("Div", graph("Sub", graph.columns(x, has_knee), pivot), knee)
        root = graph("Sqrt", graph("Add", graph("Mul", ratio, ratio), 1.0))
        # ONNX Runtime has no Asinh for float64.
        arcsinh = graph(
            "Mul", graph("Sign", ratio), graph("Log", graph("Add", graph("Abs", ratio), root))
        )
        places = np.arange(len(low))
        places[has_knee] = len(low) + np.arange(len(has_knee))
        x = graph.columns(graph("Concat", x, arcsinh, axis=1), places)
    if scaling.compressions:
        x = graph("Min", graph("Max", x, low), high)
    return graph("Div", graph("Sub", x, scaling.origin + scaling.centre), scaling.spread)


# From those to the predictions.


def convert_svr(scope: Any, operator: Any, container: Any) -> None:
    graph = Graph(scope, container)
    svm = sklearn_private.model_of(operator.raw_operator)
    graph.output(_pair_scores(graph, operator.inputs[0].full_name, svm), operator.outputs[0])


def convert_svc(scope: Any, operator: Any, container: Any) -> None:
    graph = Graph(scope, container)
    svc = operator.raw_operator
    svm = sklearn_private.model_of(svc)
    scores = _pair_scores(graph, operator.inputs[0].full_name, svm)
    first, second = np.eye(svm.classes)[pairs_of(svm.classes).T]
    first_wins = graph.doubles(graph("Less", scores, 0.0))
    votes = graph("Add", graph("MatMul", first_wins, first - second), second.sum(axis=0))
    codes = graph("ArgMax", votes, axis=1, keepdims=0)
    graph.output(graph("Gather", labels_of(svc), codes, axis=0), operator.outputs[0])
    if not (calibration := getattr(svc, "calibration_", None)):
        return
    slopes, intercepts = Calibration(**calibration).of_every_class()
    if svm.classes > 2:  # These are the class scores of votes.py.
        sums = graph("MatMul", scores, second - first)
        squashed = graph("Div", sums, graph("Mul", graph("Add", graph("Abs", sums), 1.0), 3.0))
        scores = graph("Add", votes, squashed)
    exponents = graph(
        "Min", graph("Sub", graph("Mul", scores, -slopes), intercepts), _LARGEST_EXPONENT
    )
    each = graph("Div", 1.0, graph("Add", graph("Exp", exponents), 1.0))
    graph.output(graph("Div", each, graph.row_sums(each)), operator.outputs[1])


def labels_of(svc: Any) -> Any:
    return svc.classes_.astype(np.int64) if svc.classes_.dtype.kind == "i" else svc.classes_


def _pair_scores(graph: Graph, x: str, svm: Svm) -> str:
    kernel, vectors = svm.kernel, dense(svm.vectors)
    weights = np.zeros((len(vectors), len(svm.intercepts)))
    np.put_along_axis(weights, pairs_by_class(svm.classes)[svm.codes], svm.coefficients.T, axis=1)
    if not len(vectors):  # The model is its intercepts.
        vectors, weights = np.zeros((1, vectors.shape[1])), np.zeros((1, len(svm.intercepts)))
    x = graph.doubles(x)
    if kernel.name == RBF:
        centre = vectors.mean(axis=0)  # So the products cancel fewer digits.
        x, vectors = graph("Sub", x, centre), vectors - centre
        products = graph("MatMul", x, 2 * kernel.gamma * vectors.T)
        own = graph("Mul", graph.row_sums(graph("Mul", x, x)), kernel.gamma)
        theirs = kernel.gamma * (vectors**2).sum(axis=1)
        entries = graph("Exp", graph("Sub", graph("Sub", products, own), theirs))
    else:
        products = graph("Add", graph("MatMul", x, kernel.gamma * vectors.T), float(kernel.coef0))
        entries = graph("Pow", products, float(kernel.degree))
    return graph("Add", graph("MatMul", entries, weights), svm.intercepts)
