"""A saved model as a scikit-learn pipeline: its columns, and then its SVM."""

import io
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from krkgpu.estimators import sklearn_private
from krkgpu.estimators.svm import SVC, SVR
from krkgpu.estimators.threads import thread_count
from krkgpu.solver.cpu.scoring import Scorer
from krkgpu.storage.model_file import load_model, model_bytes, model_from
from krkgpu.support.arrays import Floats, Ints
from krkgpu.support.errors import InputError, log, require
from krkgpu.support.sparse import Rows, places_of, stored_values
from krkgpu.svm.calibration import NO_PROBABILITIES, Calibration
from krkgpu.svm.formulation import Regression
from krkgpu.svm.model import Svm
from krkgpu.svm.votes import Decisions
from krkgpu.tables.choosing.matching import match_columns
from krkgpu.tables.columns import CATEGORY, NUMBER, Schema
from krkgpu.tables.encoding.features import read_features, with_word_counts
from krkgpu.tables.encoding.gaps import warn_of_filling
from krkgpu.tables.encoding.ranges import warn_of_far_values
from krkgpu.tables.model import Model
from krkgpu.tables.reading.frames import table_of
from krkgpu.tables.texts import decimal_mark_of
from krkgpu.tables.values import number_of

# The words that pandas.read_csv takes for a missing value, unless it is told otherwise.
GAPS_TO_PANDAS = frozenset(
    {"NA", "N/A", "n/a", "#NA", "#N/A", "<NA>", "None", "NULL", "null", "NaN", "nan"}
)


def load(folder: str | PathLike[str]) -> Pipeline:
    """Return the model that `run` or `bench` saved, as a fitted Pipeline.

    It takes the original columns, as an array or a data frame. `classes_` are numbers or booleans
    where all labels are, and else their text. They are sorted, as scikit-learn's metrics assume. So
    with two classes a positive score is for `classes_[1]`, whichever class the run has detected. A
    regression predicts in its target's own units.
    """
    return pipeline_of(load_model(Path(folder)))


def pipeline_of(model: Model) -> Pipeline:
    """Return a model as `load` does."""
    svm: SavedSVC | SavedSVR
    if model.regression:
        svm = SavedSVR(C=model.c, epsilon=model.regression.epsilon, **model.svm.kernel.parameters)
        svm.adopt(model.regression.in_own_units(model.svm))
    else:
        classes = _classes(model.schema.class_names)
        order = np.argsort(classes)
        calibration = model.calibration.reordered(order) if model.calibration else None
        svm = SavedSVC(C=model.c, **model.svm.kernel.parameters)
        svm.adopt(model.svm.reordered(order), classes[order], calibration)
    return Pipeline([("columns", SavedColumns(model)), ("svm", svm)])


def _decisions(svm: Any, X: Any) -> Decisions:
    """Score with our own code, so that a saved model opens whatever scikit-learn has changed."""
    X = validate_data(svm, X, reset=False, accept_sparse="csr", dtype=np.float64)
    return Scorer(sklearn_private.model_of(svm), thread_count()).decisions(X)


def _has_calibration(svc: Any) -> bool:
    if getattr(svc, "calibration_", None) is None:
        raise AttributeError(NO_PROBABILITIES)
    return True


class SavedSVC(SVC):
    """The last step of a saved classifier: an `SVC` with the probabilities that its run fitted.

    Fitting it again gives a plain `SVC`'s model, without them.
    """

    __module__ = "krkgpu"  # For pickles.

    def adopt(self, svm: Svm, classes: Any, calibration: Calibration | None) -> Self:
        """Become the fitted model `svm`."""
        self.classes_ = classes
        self.calibration_ = vars(calibration) if calibration else None
        sklearn_private.store_model(self, svm)
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self.__dict__.pop("calibration_", None)
        super().fit(X, y, sample_weight)
        return self

    def predict(self, X: Any) -> Any:
        if not hasattr(self, "calibration_"):
            return super().predict(X)
        return self.classes_[_decisions(self, X).predictions]

    def decision_function(self, X: Any) -> Any:
        if not hasattr(self, "calibration_"):
            return super().decision_function(X)
        scores = _decisions(self, X).scores
        return scores[0] if len(scores) == 1 else scores.T

    @available_if(_has_calibration)
    def predict_proba(self, X: Any) -> Floats:
        """Return the probability of each class, for each row.

        `predict` goes by the scores, and so may give a class that is not the likeliest.
        """
        assert self.calibration_
        return Calibration(**self.calibration_).probabilities(_decisions(self, X).scores).T


class SavedSVR(SVR):
    """The last step of a saved regression: an `SVR` whose C and epsilon are for a z-scored target.

    The predictions, `dual_coef_` and `intercept_` are in the target's own units.
    """

    __module__ = "krkgpu"

    def adopt(self, svm: Svm) -> Self:
        """Become the fitted model `svm`, whose scores are in the target's units."""
        sklearn_private.store_model(self, svm)
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        y = column_or_1d(y, dtype=np.float64)
        require(y.min() < y.max(), "y", "of more than one value", f"always {y[0]:g}")
        regression = Regression.standardising(self.epsilon, y)
        super().fit(X, regression.standardised(y), sample_weight)
        support = self.support_
        self.adopt(regression.in_own_units(sklearn_private.model_of(self)))
        self.support_: Ints = support
        return self

    def predict(self, X: Any) -> Floats:
        check_is_fitted(self)
        return np.asarray(_decisions(self, X).scores[0])


class SavedColumns(TransformerMixin, BaseEstimator):
    """The first step of a saved model. It encodes and scales columns as the training rows were.

    Fitting changes nothing.
    """

    __module__ = "krkgpu"

    def __init__(self, model: Model) -> None:
        self.model = model

    def __getstate__(self) -> dict[str, Any]:
        """The model goes as its file, whose format is kept readable."""
        return {**vars(self), "model": model_bytes(self.model)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self.model = model_from(np.load(io.BytesIO(state["model"])), Path("the pickled model"))

    def __sklearn_is_fitted__(self) -> bool:
        return True

    @property
    def n_features_in_(self) -> int:
        return self.model.schema.features

    def fit(self, X: Any, y: Any = None) -> Self:
        return self

    def transform(self, X: Any) -> Rows:
        schema = self.model.schema
        table = table_of(X, rules=schema.rules)
        places, _ = match_columns(table, schema)
        spelt = {k for k, c in zip(places, schema.columns, strict=True) if c.kind == CATEGORY}
        if spelt & table.declared_times:  # The model has those dates as categories.
            table = table_of(X, rules=schema.rules, as_text=spelt)
        texts = [
            table.columns[k]
            for k, c in zip(places, schema.columns, strict=True)
            if c.kind == NUMBER and not table.is_held_sparse(k)
        ]
        x = read_features(table, places, schema, decimal_mark_of(texts) or ".")
        table.diagnostics.raise_if_refused()
        rows, features = places_of(x, np.isnan(stored_values(x)))
        advice = _advice_on_pandas(schema, features)
        if schema.missing not in ("mark", "mean") and len(rows):
            column = table.title(places[features[0]]) if places else features[0]
            problem = (
                f"X lacks a value in row {rows[0]}, column {column}, and the model was not trained "
                "to fill gaps in, as with --missing mean"
            )
            raise InputError("; ".join([problem, *advice]))
        if schema.missing == "mean":
            warn_of_filling(table, features, places, advice)
        else:
            for sentence in advice:
                table.diagnostics.warn(sentence)
        warn_of_far_values(x, schema, table.diagnostics)
        for warning in table.diagnostics.warnings:
            log.warning(warning)
        return self.model.encoding.apply(with_word_counts(table, places, schema, x))


def _advice_on_pandas(schema: Schema, features: Ints) -> list[str]:
    """Return advice for each of these features that has a category which pandas makes a gap."""
    if schema.unlisted:
        return []
    advice = []
    for feature in np.unique(features):
        column = schema.columns[feature]
        if words := sorted(GAPS_TO_PANDAS.intersection(column.categories)):
            advice.append(
                f"pandas reads {' or '.join(map(repr, words))}, a category of {column.name!r}, as "
                "missing unless it is given keep_default_na=False"
            )
    return advice


def _classes(names: Sequence[str]) -> Any:
    if {name.casefold() for name in names} == {"true", "false"}:
        return np.array([name.casefold() == "true" for name in names])
    numbers = [number for name in names if (number := number_of(name)) is not None]
    if len(numbers) < len(names):
        return np.array(names)
    return np.array(numbers, int if all(number.is_integer() for number in numbers) else float)
