"""What scikit-learn's own classes call under the patch. The solver is imported only for an SVM."""

from collections.abc import Callable
from typing import Any

from sklearn.pipeline import Pipeline

from krkgpu.backends.libraries.stock import is_patch_suspended
from krkgpu.estimators.sklearn_private import STOCK


def call_svm(
    estimator: Any, class_name: str, name: str, stock: Callable[..., Any], *given: Any, **named: Any
) -> Any:
    """Call our version of a method, or the stock one while the patch is suspended."""
    from krkgpu.estimators.solving import METHODS

    ours = METHODS[class_name]
    method = stock if is_patch_suspended() else ours.get(name, stock)
    return method(estimator, *given, **named)


def fit_search(
    cv: Any, class_name: str, stock: Callable[..., Any], X: Any, y: Any = None, **params: Any
) -> Any:
    """Fit a search, on our loop if it may end in an SVM. One deeper down is patched anyway."""
    if is_patch_suspended() or not _may_end_in_an_svm(cv):
        return stock(cv, X, y, **params)
    from krkgpu.estimators.search.classes import fit_patched

    return fit_patched(cv, class_name, stock, X, y, params)


def _may_end_in_an_svm(cv: Any) -> bool:
    grids = getattr(cv, "param_grid", None) or getattr(cv, "param_distributions", None)
    choices = [cv.estimator]
    for grid in grids if isinstance(grids, list) else [grids]:
        if isinstance(grid, dict) and isinstance(cv.estimator, Pipeline):
            for values in grid.values():
                if isinstance(values, list | tuple):
                    choices += values
    return any(map(_ends_in_an_svm, choices))


def _ends_in_an_svm(estimator: Any) -> bool:
    from sklearn.compose import TransformedTargetRegressor

    if isinstance(estimator, TransformedTargetRegressor):
        return _ends_in_an_svm(estimator.regressor)
    if isinstance(estimator, Pipeline):
        if not (isinstance(estimator.steps, list) and estimator.steps):
            return False
        last = estimator.steps[-1]
        return isinstance(last, tuple) and _ends_in_an_svm(last[-1])
    return isinstance(estimator, tuple(STOCK.values()))
