"""scikit-learn's SVC and SVR, fitted and scored by our solver. Users' pickles name this module."""

import copy
from typing import Any

from sklearn import svm

from krkgpu.api.sklearn_private import LateSigmoids, with_backend_argument
from krkgpu.api.solving import SVC_METHODS, SVR_METHODS


class _Accelerated:
    """What the two classes add to scikit-learn's."""

    def __init__(self, *, backend: str | None = None, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.backend = backend

    def to_sklearn(self) -> Any:
        """Return a copy of scikit-learn's own class, which is stored and served without krkgpu."""
        return copy.deepcopy(as_stock(self))


class SVC(_Accelerated, LateSigmoids, svm.SVC):
    """`sklearn.svm.SVC`, fitted and scored by krkgpu's solver.

    The arguments and attributes are scikit-learn's, and these:

    backend : None for the CPU, "auto" for the fastest usable one, or a name that `krkgpu doctor`
        lists.
    accelerated_ : whether the backend has fitted it. If not, scikit-learn has.
    """

    @with_backend_argument(svm.SVC, default=None)
    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)


class SVR(_Accelerated, svm.SVR):
    """`sklearn.svm.SVR`, fitted and scored by krkgpu's solver.

    It adds `backend` and `accelerated_`, as `krkgpu.SVC` does.
    """

    @with_backend_argument(svm.SVR, default=None)
    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)


for _kind, _methods in ((SVC, SVC_METHODS), (SVR, SVR_METHODS)):
    for _name, _method in _methods.items():
        setattr(_kind, _name, _method)

STOCK_CLASSES = (svm.SVC, svm.SVR)
SOLVED_CLASSES = (*STOCK_CLASSES, SVC, SVR)  # A subclass may fit in a way of its own.


def as_class(estimator: Any, kind: type[Any]) -> Any:
    """Return a shallow copy of an estimator, as an instance of a related class."""
    twin = object.__new__(kind)
    vars(twin).update(vars(estimator))
    return twin


def as_ours(estimator: Any) -> Any:
    twin = as_class(estimator, SVR if isinstance(estimator, svm.SVR) else SVC)
    vars(twin).setdefault("backend", None)
    return twin


def as_stock(estimator: Any) -> Any:
    if isinstance(estimator, LateSigmoids):
        estimator.complete_sigmoids()
    twin = as_class(estimator, svm.SVR if isinstance(estimator, svm.SVR) else svm.SVC)
    for name in ("backend", "accelerated_"):
        vars(twin).pop(name, None)
    return twin
