"""Telling skl2onnx of our classes. It converts an SVM or a search as it does scikit-learn's."""

from typing import Any

from skl2onnx import get_model_alias, update_registered_converter
from skl2onnx._parse import parse_sklearn, sklearn_parsers_map
from skl2onnx.common import data_types
from skl2onnx.common._registration import get_converter, get_shape_calculator
from sklearn import model_selection

from krkgpu.estimators.export import onnx_graph
from krkgpu.estimators.saved import SavedColumns, SavedSVC, SavedSVR
from krkgpu.estimators.search.classes import GridSearchCV, RandomizedSearchCV
from krkgpu.estimators.search.svc_search import SVCSearchCV
from krkgpu.estimators.svm import OURS_BY_STOCK, as_stock

_TYPES_OF_LABELS = {
    "i": data_types.Int64TensorType,
    "b": data_types.BooleanTensorType,
    "f": data_types.DoubleTensorType,
    "U": data_types.StringTensorType,
}


def register() -> None:
    for stock, ours in OURS_BY_STOCK.items():
        _register_like(ours, stock, _parse_svm)
    for search in (GridSearchCV, RandomizedSearchCV, SVCSearchCV):
        stock = model_selection.GridSearchCV
        _register_like(search, stock, sklearn_parsers_map[stock])
    saved = {
        SavedColumns: onnx_graph.convert_columns,
        SavedSVC: onnx_graph.convert_svc,
        SavedSVR: onnx_graph.convert_svr,
    }
    for step, convert in saved.items():
        alias = f"Krkgpu{step.__name__}"
        update_registered_converter(step, alias, _keep_shapes, convert, parser=_parse_saved)


def _register_like(ours: type, stock: type, parser: Any) -> None:
    alias = get_model_alias(stock)
    converter = get_converter(alias)
    update_registered_converter(
        ours,
        alias,
        get_shape_calculator(alias),
        converter._fct,
        parser=parser,
        options=converter.get_allowed_options(),
    )


def _parse_svm(scope: Any, model: Any, inputs: Any, custom_parsers: Any = None) -> Any:
    """skl2onnx chooses the outputs by the exact class, so it is shown a stock twin for that."""
    twin = as_stock(model)
    scope.add_options(id(twin), scope.get_options(model))
    outputs = parse_sklearn(scope, twin, inputs, custom_parsers=custom_parsers)
    scope.replace_raw_operator(twin, model, get_model_alias(type(model)))
    return outputs


def _parse_saved(scope: Any, model: Any, inputs: Any, custom_parsers: Any = None) -> Any:
    doubles = data_types.DoubleTensorType
    if isinstance(model, SavedColumns):
        types = {"features": doubles([None, model.model.encoding.count])}
    elif isinstance(model, SavedSVR):
        types = {"prediction": doubles([None, 1])}
    else:
        types = {"label": _TYPES_OF_LABELS[model.classes_.dtype.kind]([None])}
        if hasattr(model, "predict_proba"):
            types["probabilities"] = doubles([None, len(model.classes_)])
    operator = scope.declare_local_operator(get_model_alias(type(model)), model)
    operator.inputs = inputs
    for name, kind in types.items():
        operator.outputs.append(scope.declare_local_variable(name, kind))
    return operator.outputs


def _keep_shapes(operator: Any) -> None:
    """The parser has given them already."""
