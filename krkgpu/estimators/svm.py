"""scikit-learn's five SVMs, fitted and scored by our solver.

They inherit `fit` and `predict`, and replace only the methods with which those call LIBSVM.
`solving.py` has the replacements. So scikit-learn's `fit` checks the rows, and then calls what is
now `solving._fit`.
"""

from typing import Any

from krkgpu.estimators import sklearn_private
from krkgpu.estimators.probability import LateSigmoids
from krkgpu.estimators.sklearn_private import (
    STOCK,
    QuickChecks,
    StockNuSVC,
    StockNuSVR,
    StockOneClassSVM,
    StockSVC,
    StockSVR,
    kind_of,
    with_backend_argument,
)
from krkgpu.estimators.solving import METHODS, own_backend


class _Accelerated:
    """What our classes add to scikit-learn's."""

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


class NuSVC(_Accelerated, QuickChecks, LateSigmoids, StockNuSVC):
    """`sklearn.svm.NuSVC`, fitted and scored by krkgpu's solver, on the CPU.

    It adds `backend` and `accelerated_`, as `krkgpu.SVC` does. `class_weight` has no effect, as in
    scikit-learn, and gets a warning.
    """

    __module__ = "krkgpu"

    @with_backend_argument(StockNuSVC, default=None)
    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)


class NuSVR(_Accelerated, QuickChecks, StockNuSVR):
    """`sklearn.svm.NuSVR`, fitted and scored by krkgpu's solver, on the CPU.

    It adds `backend` and `accelerated_`, as `krkgpu.SVC` does.
    """

    __module__ = "krkgpu"

    @with_backend_argument(StockNuSVR, default=None)
    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)


class OneClassSVM(_Accelerated, QuickChecks, StockOneClassSVM):
    """`sklearn.svm.OneClassSVM`, fitted and scored by krkgpu's solver, on the CPU.

    It adds `backend` and `accelerated_`, as `krkgpu.SVC` does. Where nu times the rows is below 1,
    `tol` is relative to that product.
    """

    __module__ = "krkgpu"

    @with_backend_argument(StockOneClassSVM, default=None)
    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)


OURS_BY_STOCK: dict[Any, Any] = {
    STOCK[ours.__name__]: ours for ours in (SVC, SVR, NuSVC, NuSVR, OneClassSVM)
}
for _ours in OURS_BY_STOCK.values():
    for _name, _method in METHODS[_ours.__name__].items():
        setattr(_ours, _name, _method)
# Any other subclass may fit in a way of its own.
SOLVED_CLASSES = (*OURS_BY_STOCK, *OURS_BY_STOCK.values())


def as_class(estimator: Any, kind: type[Any]) -> Any:
    """Return a shallow copy of an estimator, as an instance of a related class."""
    twin = object.__new__(kind)
    vars(twin).update(vars(estimator))
    return twin


def as_ours(estimator: Any) -> Any:
    """Return a shallow copy of an SVM, as our class."""
    twin = as_class(estimator, OURS_BY_STOCK[STOCK[kind_of(estimator)]])
    twin.backend = own_backend(estimator)
    return twin


def as_stock(estimator: Any) -> Any:
    """Return a shallow copy of an SVM, as scikit-learn's class."""
    if isinstance(estimator, LateSigmoids):
        estimator.complete_sigmoids()
    twin = as_class(estimator, STOCK[kind_of(estimator)])
    for name in ("backend", "accelerated_"):
        vars(twin).pop(name, None)
    return twin
