"""Estimators that earlier releases pickled, whose classes have since changed.

`pickle` makes an object of one of these classes, and gives it the old attributes. It then turns
itself into today's estimator. The classes of a saved classifier keep their stored order, so that it
gives the scores that it gave. Its `Calibration` still has the name under which it was pickled.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np

import krkgpu
from krkgpu.storage import upgrades
from krkgpu.storage.model_file import model_bytes, model_of_fields
from krkgpu.svm.kernel import Kernel
from krkgpu.svm.model import Svm

State = dict[str, Any]

_FIRST_KERNEL = {"kernel": "rbf", "degree": 3, "coef0": 0.0}  # The first release had no other.


def _become(old: Any, new: Any) -> None:
    old.__class__ = type(new)
    vars(old).update(vars(new))


def _arguments(state: State, *names: str) -> State:
    return {name: (_FIRST_KERNEL | state)[name] for name in (*names, *_FIRST_KERNEL)}


def _kernel(svm: Any, gamma: float) -> Kernel:
    return Kernel.of(svm.kernel, gamma, svm.degree, svm.coef0)


class OldClassifier:
    """The last step of a saved classifier, and the best estimator of SVCSearchCV."""

    def __setstate__(self, state: State) -> None:
        svc = krkgpu.SavedSVC(**_arguments(state, "C", "gamma", "class_weight", "tol", "backend"))
        if "dual_coef_" in state:
            coefficients, intercepts = state["dual_coef_"], state["intercept_"]
            if len(state["classes_"]) == 2:
                codes = (coefficients[0] > 0).astype(np.int64)
            else:
                codes, coefficients, intercepts = state["_codes"], -coefficients, -intercepts
            kernel = _kernel(svc, state["_gamma"])
            svm = Svm(kernel, state["support_vectors_"], codes, coefficients, intercepts)
            svc.adopt(svm, state["classes_"], state.get("_calibration"))
            if "support_" in state:  # The vectors are now in the order of their classes.
                svc.support_ = state["support_"][codes.argsort(kind="stable")]
            if "feature_names_in_" in state:
                svc.feature_names_in_ = state["feature_names_in_"]
        _become(self, svc)


class OldRegressor:
    """The last step of a saved regression."""

    def __setstate__(self, state: State) -> None:
        svr = krkgpu.SavedSVR(**_arguments(state, "C", "gamma", "epsilon"))
        if "dual_coef_" in state:
            vectors = state["support_vectors_"]
            codes = np.zeros(vectors.shape[0], np.int64)
            kernel = _kernel(svr, svr.gamma)
            svr.adopt(Svm(kernel, vectors, codes, state["dual_coef_"], state["intercept_"]))
            if "feature_names_in_" in state:
                svr.feature_names_in_ = state["feature_names_in_"]
        _become(self, svr)


class OldSearch:
    """SVCSearchCV. It now takes its classes and its number of features from its best estimator."""

    def __setstate__(self, state: State) -> None:
        search = krkgpu.SVCSearchCV()
        derived = ("classes_", "n_features_in_")
        search.__dict__.update({name: state[name] for name in state if name not in derived})
        _become(self, search)


class OldColumns:
    """The first step of a saved model. Since format 2 it holds the model as the bytes of a file."""

    def __setstate__(self, state: State) -> None:
        if not isinstance(state["model"], bytes):
            state = state | {"model": _file_of_first_model(state["model"])}
        columns = object.__new__(krkgpu.SavedColumns)
        columns.__setstate__(state)
        _become(self, columns)


def _file_of_first_model(old: Any) -> bytes:
    fit = old.expansion
    arrays = {"vectors": fit.vectors, "coefficients": fit.coefficients}
    fields = {
        "format": 1,
        "backend": old.backend,
        "c": float(old.c),
        "gamma": float(fit.gamma),
        "offset": float(fit.offset),
        "distances": bool(old.features.distances),
        "schema": json.loads(json.dumps(old.schema, default=vars)),
        "arrays": arrays | vars(old.features) | vars(old.scaling),
    }
    return model_bytes(model_of_fields(upgrades.MODEL.apply(fields, Path("the pickled model"))))
