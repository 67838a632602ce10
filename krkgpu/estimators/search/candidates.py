"""A search's candidates: which of them end in an SVM that we can solve, and what they share."""

import copy
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import Pipeline

from krkgpu.backends.registry import OUR_CPU
from krkgpu.estimators.search.nested import clone_with_our_svms, holds_an_svm
from krkgpu.estimators.sklearn_private import has_valid_arguments, kind_of
from krkgpu.estimators.solving import has_given_kernel, obstacle_in
from krkgpu.estimators.svm import SOLVED_CLASSES, as_class

NOT_AN_SVM = "holding no SVM"
_INVALID = "invalid arguments"


@dataclass
class Candidate:
    """One setting of a search's parameters, and how it is to be fitted."""

    params: dict[str, Any]
    obstacle: str | None = None  # Why it is left to scikit-learn, on some split or on all.
    svm: Any = None  # Not fitted. None if no split is ours.
    template: Any = None  # The estimator, with all parameters set but the SVM's.
    preprocessing: Hashable = None  # Equal for candidates that differ only in the SVM.
    is_nested: bool = False  # Whether it holds an SVM elsewhere, which is fitted by itself.
    # Either of these keeps it from winning.
    is_too_free: bool = False  # Whether its intercept is, on some split.
    unconverged: int = 0  # Its fits that were kept although they did not converge.
    backend: str = OUR_CPU  # That which solves `svm`.

    def on_backend(self, backend: str) -> "Candidate":
        return replace(self, backend=backend)


def last_step(estimator: Any) -> tuple[str, Any]:
    """Return the prefix of the last step's parameters, such as "svc__", and that step."""
    if type(estimator) is TransformedTargetRegressor:
        prefix, last = last_step(getattr(estimator, "regressor_", estimator.regressor))
        return f"regressor__{prefix}", last
    if not isinstance(estimator, Pipeline) or not estimator.steps:
        return "", estimator
    name, step = estimator.steps[-1]
    prefix, last = last_step(step)
    return f"{name}__{prefix}", last


def with_last_step(estimator: Any, last: Any) -> Any:
    """Return a copy with another last step, which shares all other steps."""
    if type(estimator) is TransformedTargetRegressor:
        twin = copy.copy(estimator)
        twin.regressor = with_last_step(estimator.regressor, clone(last))
        if hasattr(estimator, "regressor_"):
            twin.regressor_ = with_last_step(estimator.regressor_, last)
        return twin
    if not isinstance(estimator, Pipeline):
        return last
    name, step = estimator.steps[-1]
    twin = copy.copy(estimator)
    twin.steps = [*estimator.steps[:-1], (name, with_last_step(step, last))]
    return twin


def only_transforms(estimator: Any) -> bool:
    """Return whether an estimator is known to predict and score by passing transformed rows to its
    last step. A pipeline of the user's own class may do more."""
    if not isinstance(estimator, Pipeline):
        return type(estimator) is not TransformedTargetRegressor
    is_known = type(estimator).__module__ in ("sklearn.pipeline", "imblearn.pipeline")
    return is_known and only_transforms(estimator.steps[-1][1])


def breaks_ties(estimator: Any) -> bool:
    return bool(getattr(estimator, "break_ties", False))


def with_params(estimator: Any, params: dict[str, Any]) -> Any:
    """Return a clone with these parameters, and with our SVMs in place of the stock ones."""
    return clone_with_our_svms(estimator).set_params(**clone_with_our_svms(params))


class CandidateMaker:
    """Turns the parameters that a search draws into candidates.

    Cloning a pipeline, and checking an SVM's arguments, cost more than a small fit. So each
    template is cloned once, and each value checked once.
    """

    def __init__(self, estimator: Any) -> None:
        self._estimator = estimator
        self._templates: dict[Hashable, Any] = {}
        self._valid: dict[Hashable, set[Hashable]] = defaultdict(set)

    def make(self, params: dict[str, Any]) -> Candidate:
        candidate = self._ending_in_an_svm(params)
        if candidate.obstacle == NOT_AN_SVM and self._holds_an_svm(params):
            return Candidate(params, is_nested=True)
        return candidate

    def _holds_an_svm(self, params: dict[str, Any]) -> bool:
        if not holds_an_svm([self._estimator, params]):
            return False
        try:
            return holds_an_svm(with_params(self._estimator, params))
        except Exception:  # From the user's estimators. scikit-learn will report it.
            return False

    def _ending_in_an_svm(self, params: dict[str, Any]) -> Candidate:
        estimator = self._estimator
        has_steps = isinstance(estimator, Pipeline | TransformedTargetRegressor)
        if type(estimator) not in SOLVED_CLASSES and not has_steps:
            return Candidate(params, NOT_AN_SVM)
        try:
            own, others = self._divided(params)
            if _identity(others) not in self._templates:
                self._templates[_identity(others)] = with_params(estimator, others)
            template = self._templates[_identity(others)]
            prefix, last = last_step(template)
        except Exception:  # From the user's estimators. scikit-learn will report it.
            return Candidate(params, _INVALID)
        if type(last) not in SOLVED_CLASSES:
            return Candidate(params, NOT_AN_SVM)
        svm = as_class(last, type(last))
        vars(svm).update(own)
        if not self._is_valid(svm, last, own):
            return Candidate(params, _INVALID)
        if obstacle := obstacle_in(svm):
            return Candidate(params, obstacle)
        before = {name: others[name] for name in others if not f"{name}__".startswith(prefix)}
        # What reaches the solver also depends on the kind of SVM, and on a kernel that is given.
        kernel = svm.kernel if has_given_kernel(svm) else None
        preprocessing = _identity(before | {" kind": kind_of(svm), " kernel": kernel})
        return Candidate(params, svm=svm, template=template, preprocessing=preprocessing)

    def _divided(self, params: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the last step's own parameters, and the others."""
        prefix, _ = last_step(self._estimator)
        own = {name[len(prefix) :]: params[name] for name in params if name.startswith(prefix)}
        others = {name: params[name] for name in params if not name.startswith(prefix)}
        nested = [name for name in own if "__" in name]
        if nested or any(name.rpartition("__")[2] == "steps" for name in others):
            return {}, params
        return own, others

    def _is_valid(self, svm: Any, last: Any, own: dict[str, Any]) -> bool:
        """Return whether `svm`, which is `last` with the parameters `own`, has valid arguments."""
        known = self._valid[id(last), *own]
        values = {(), *_identity(own)}  # The empty tuple stands for the arguments of `last` itself.
        if not values <= known:
            if not (own.keys() <= last.get_params().keys() and has_valid_arguments(svm)):
                return False
            known |= values
        return not (breaks_ties(svm) and svm.decision_function_shape == "ovo")


def _identity(params: dict[str, Any]) -> tuple[Any, ...]:
    """Return a key that is equal for parameters with equal scalars and the very same objects."""
    return tuple(
        (name, type(value), value if np.isscalar(value) else id(value))
        for name, value in params.items()
    )
