"""A saved model as a scikit-learn pipeline."""

from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import Pipeline

from krkgpu.api.classifier import RbfClassifier
from krkgpu.arrays import Floats
from krkgpu.data.cells import number_of
from krkgpu.data.frames import table_of
from krkgpu.data.matching import match_columns, read_features
from krkgpu.errors import InputError
from krkgpu.model import Model, load_model


def load(folder: str | PathLike[str]) -> Pipeline:
    """Return the model that `run` or `bench` saved, as a fitted Pipeline.

    It takes the original columns, as an array or a data frame. `classes_` is the negative and
    then the positive class: numbers or booleans where both labels are, else their text.
    """
    model = load_model(Path(folder))
    svm = RbfClassifier(model.c, model.expansion.gamma)
    svm.adopt(model.expansion, _classes(model.schema.classes.names))
    return Pipeline([("columns", SavedColumns(model)), ("svm", svm)])


class SavedColumns(TransformerMixin, BaseEstimator):
    """Encodes and scales columns as the model's training rows were. Fitting changes nothing."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def __sklearn_is_fitted__(self) -> bool:
        return True

    @property
    def n_features_in_(self) -> int:
        return len(self.model.schema.columns)

    def fit(self, X: Any, y: Any = None) -> Self:
        return self

    def transform(self, X: Any) -> Floats:
        table, schema = table_of(X), self.model.schema
        places, _ = match_columns(table, schema)
        x = read_features(table, places, schema, ".")
        if schema.missing != "mean" and np.isnan(x).any():
            row, column = np.argwhere(np.isnan(x))[0]
            raise InputError(
                f"X lacks a value in row {row}, column {table.title(places[column])}, and the "
                "model was not trained with --missing mean"
            )
        return self.model.inputs(x)


def _classes(names: tuple[str, str]) -> Any:
    if {name.casefold() for name in names} == {"true", "false"}:
        return np.array([name.casefold() == "true" for name in names])
    numbers = [number for name in names if (number := number_of(name)) is not None]
    if len(numbers) < len(names):
        return np.array(names)
    return np.array(numbers, int if all(number.is_integer() for number in numbers) else float)
