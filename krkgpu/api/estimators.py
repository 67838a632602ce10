"""scikit-learn's SVC and SVR, fitted and scored by our solver. Users' pickles name this module."""

from typing import Any

from krkgpu.api import sklearn_private
from krkgpu.api.sklearn_private import (
    LateSigmoids,
    QuickChecks,
    StockSVC,
    StockSVR,
    with_backend_argument,
)
from krkgpu.api.solving import SVC_METHODS, SVR_METHODS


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

    backend : None for the CPU, "auto" for a card if the fit is large, or a name that
        `krkgpu doctor` lists.
    accelerated_ : whether the backend has fitted it. If not, scikit-learn has.
    """

    @with_backend_argument(StockSVC, default=None)
    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)


class SVR(_Accelerated, StockSVR):
    """`sklearn.svm.SVR`, fitted and scored by krkgpu's solver.

    It adds `backend` and `accelerated_`, as `krkgpu.SVC` does.
    """

    @with_backend_argument(StockSVR, default=None)
    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)


class StandIns:
    """These take the place of the stock classes within a search, and have their names and
    arguments. Like those under the patch, they leave a free offset to scikit-learn."""

    class SVC(StockSVC):
        pass

    class SVR(StockSVR):
        pass


def _add_methods(kind: type[Any], methods: dict[str, Any]) -> None:
    for name, method in methods.items():
        setattr(kind, name, method)


_add_methods(SVC, SVC_METHODS)
_add_methods(StandIns.SVC, SVC_METHODS)
_add_methods(SVR, SVR_METHODS)
_add_methods(StandIns.SVR, SVR_METHODS)

STAND_IN_OF = {StockSVC: StandIns.SVC, StockSVR: StandIns.SVR}
# Any other subclass may fit in a way of its own.
SOLVED_CLASSES = (SVC, SVR, *STAND_IN_OF, *STAND_IN_OF.values())


def as_class(estimator: Any, kind: type[Any]) -> Any:
    """Return a shallow copy of an estimator, as an instance of a related class."""
    twin = object.__new__(kind)
    vars(twin).update(vars(estimator))
    return twin


def as_ours(estimator: Any) -> Any:
    """Return a shallow copy of an SVM, as our SVC or SVR."""
    twin = as_class(estimator, SVR if isinstance(estimator, StockSVR) else SVC)
    vars(twin).setdefault("backend", None)
    return twin


def as_stock(estimator: Any) -> Any:
    """Return a shallow copy of an SVM, as scikit-learn's SVC or SVR."""
    if isinstance(estimator, LateSigmoids):
        estimator.complete_sigmoids()
    twin = as_class(estimator, StockSVR if isinstance(estimator, StockSVR) else StockSVC)
    for name in ("backend", "accelerated_"):
        vars(twin).pop(name, None)
    return twin
