"""scikit-learn's SVC and SVR, fitted and scored by our solver.

They inherit `fit` and `predict`, and replace only the methods with which those call LIBSVM.
`solving.py` has the replacements. So scikit-learn's `fit` checks the rows, and then calls what is
now `solving._fit`.
"""

from typing import Any

from krkgpu.estimators import sklearn_private
from krkgpu.estimators.probability import LateSigmoids
from krkgpu.estimators.sklearn_private import (
    QuickChecks,
    StockSVC,
    StockSVR,
    with_backend_argument,
)
from krkgpu.estimators.solving import SVC_METHODS, SVR_METHODS, own_backend


class _Accelerated:
    """What the two classes add to scikit-learn's."""

    def __init__(self, *, backend: str | None = None, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.backend = backend

    def __getattr__(self, name: str) -> Any:
        """With a scikit-learn that we do not know, no code of ours takes part in a fit."""
        if name == "accelerated_" and "support_" in vars(self):
            return False
        inherited = getattr(super(), "__getattr__", self.__getattribute__)
        return inherited(name)

    def to_sklearn(self) -> Any:
        """Return a copy of scikit-learn's own class, which is stored and served without krkgpu."""
        stock = as_stock(self)
        return sklearn_private.copy_with_own_routing(stock)


class SVC(_Accelerated, QuickChecks, LateSigmoids, StockSVC):
    """`sklearn.svm.SVC`, fitted and scored by krkgpu's solver.

    The arguments and attributes are scikit-learn's, and these:

    - `backend` is None for the CPU, "auto" for a GPU if the fit is large, or a name that
      `krkgpu doctor` lists.
    - `accelerated_` says whether the backend has fitted it. If not, scikit-learn has.
    """

    __module__ = "krkgpu"  # For pickles.

    @with_backend_argument(StockSVC, default=None)
    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)


class SVR(_Accelerated, StockSVR):
    """`sklearn.svm.SVR`, fitted and scored by krkgpu's solver.

    It adds `backend` and `accelerated_`, as `krkgpu.SVC` does.
    """

    __module__ = "krkgpu"

    @with_backend_argument(StockSVR, default=None)
    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)


def _add_methods(kind: type[Any], methods: dict[str, Any]) -> None:
    for name, method in methods.items():
        setattr(kind, name, method)


_add_methods(SVC, SVC_METHODS)
_add_methods(SVR, SVR_METHODS)

OURS_BY_STOCK = {StockSVC: SVC, StockSVR: SVR}
# Any other subclass may fit in a way of its own.
SOLVED_CLASSES = (*OURS_BY_STOCK, *OURS_BY_STOCK.values())


def as_class(estimator: Any, kind: type[Any]) -> Any:
    """Return a shallow copy of an estimator, as an instance of a related class."""
    twin = object.__new__(kind)
    vars(twin).update(vars(estimator))
    return twin


def as_ours(estimator: Any) -> Any:
    """Return a shallow copy of an SVM, as our SVC or SVR."""
    twin = as_class(estimator, SVR if isinstance(estimator, StockSVR) else SVC)
    twin.backend = own_backend(estimator)
    return twin


def as_stock(estimator: Any) -> Any:
    """Return a shallow copy of an SVM, as scikit-learn's SVC or SVR."""
    if isinstance(estimator, LateSigmoids):
        estimator.complete_sigmoids()
    twin = as_class(estimator, StockSVR if isinstance(estimator, StockSVR) else StockSVC)
    for name in ("backend", "accelerated_"):
        vars(twin).pop(name, None)
    return twin
