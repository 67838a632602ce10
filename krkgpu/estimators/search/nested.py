"""Speeding up a stock SVM at any depth inside another estimator, without the patch.

In a clone of that estimator, each one's class is changed to ours, with a mark that makes it behave
as it would under the patch. Once that is fitted, every marked SVM that it holds is changed back.
"""

from types import ModuleType
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

from krkgpu.estimators.solving import IN_PLACE_OF_STOCK, own_backend
from krkgpu.estimators.svm import OURS_BY_STOCK, SOLVED_CLASSES

_STOCK_OF = {ours: stock for stock, ours in OURS_BY_STOCK.items()}


def _parts(value: Any) -> list[Any]:
    """Return a parameter's value or an estimator, with all its parameters at any depth."""
    if isinstance(value, list | tuple):
        return [part for item in value for part in _parts(item)]
    if isinstance(value, dict):
        return _parts(list(value.values()))
    if isinstance(value, BaseEstimator):
        return [value, *_parts(value.get_params(deep=False))]
    return []


def holds_an_svm(value: Any) -> bool:
    return any(type(part) in SOLVED_CLASSES for part in _parts(value))


def backends_named_in(value: Any) -> set[str | None]:
    """Return the `backend` of each SVM that an estimator holds, which is None for a stock one."""
    svms = [part for part in _parts(value) if type(part) in SOLVED_CLASSES]
    return {own_backend(svm) for svm in svms}


def clone_with_our_svms(value: Any) -> Any:
    """Return a clone in which each stock SVM is ours, and marked.

    What `clone` does not copy, such as a frozen estimator, is the user's own and stays as it is.
    """
    twin = clone(value, safe=False)
    untouched = {id(part) for part in _parts(value)}
    for part in _parts(twin):
        if isinstance(part, Pipeline) and part.memory is not None:  # It pickles these steps.
            untouched |= {id(cached) for cached in _parts(part.steps[:-1])}
    for part in _parts(twin):
        if type(part) in OURS_BY_STOCK and id(part) not in untouched:
            part.__class__ = OURS_BY_STOCK[type(part)]
            part.backend = IN_PLACE_OF_STOCK
    return twin


def restore_stock_classes(fitted: Any) -> None:
    """Change every marked SVM that a fitted estimator holds back to the stock class.

    The estimator may keep its parts in any attribute, and in objects of any class.
    """
    waiting = [fitted]
    seen = set()
    while waiting:
        value = waiting.pop()
        if id(value) in seen or isinstance(value, str | int | float | type | ModuleType):
            continue
        seen.add(id(value))
        if type(value) in _STOCK_OF and value.backend == IN_PLACE_OF_STOCK:
            del value.backend
            value.__class__ = _STOCK_OF[type(value)]
            vars(value).pop("accelerated_", None)
        if isinstance(value, dict):
            waiting += value.values()
        elif isinstance(value, list | tuple):
            waiting += value
        elif isinstance(value, np.ndarray) and value.dtype == object:
            waiting += list(value.flat)
        else:
            waiting += getattr(value, "__dict__", {}).values()
